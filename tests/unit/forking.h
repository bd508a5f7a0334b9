/* For tests whose forked child starts threads. Include cmocka first. */
#ifndef GPULINK_TESTS_UNIT_FORKING_H
#define GPULINK_TESTS_UNIT_FORKING_H

static inline void skip_unless_children_can_start_threads(void)
{
#ifdef __SANITIZE_THREAD__
    print_message("skipped: TSan cannot start threads in the child of a threaded process\n");
    skip();
#endif
}

#endif
