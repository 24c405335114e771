#include <tenport.h>

int plugin_runs(void) { return tenport_hooks_is_listening(tenport_hooks_global(), TENPORT_HOOK_AFTER_OP); }
