// A made-up libcuda. Like the real one, it needs the control devices and /sys, and finds the GPUs that it can open.
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <unistd.h>

int print_gpus(void) {
	glob_t found;
	if (open("/dev/nvidiactl", O_RDWR) < 0 || open("/dev/nvidia-uvm", O_RDWR) < 0 || access("/sys/module", R_OK) != 0)
		return 3;
	if (glob("/dev/nvidia[0-9]*", 0, NULL, &found) != 0)
		return 4;
	for (size_t i = 0; i < found.gl_pathc; i++)
		if (open(found.gl_pathv[i], O_RDWR) >= 0)
			puts(found.gl_pathv[i]);
	return 0;
}
