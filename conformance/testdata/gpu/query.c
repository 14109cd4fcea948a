// A program that needs the made-up libcuda, and prints the GPUs that it can use.
int print_gpus(void);

int main(void) { return print_gpus(); }
