"""What a test does in the idiom of threads."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

# A program that was started in the background inherits an ignored SIGINT.
signal.signal(signal.SIGINT, signal.default_int_handler)


def run(main):
    main()


def pause():
    time.sleep(0.02)


def side_by_side(*functions):
    with ThreadPoolExecutor(len(functions)) as pool:
        return list(pool.map(lambda function: function(), functions))


def interrupt(function, when):
    """Press Ctrl-C under `function` once `when` has returned, and report whether it ended by that."""

    def press():
        when()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(press)
            function()
        except KeyboardInterrupt:
            return True
    return False
