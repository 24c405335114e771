use tenport_sys::*;

handle! {
    /// A registry of op callbacks.
    Hooks, tenport_hooks_t, tenport_hooks_retain, tenport_hooks_release
}
