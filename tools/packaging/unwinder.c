/* A stand-in for libgcc_s to link wheels against; it is not shipped. zig would link an unwinder of its own, which crashes
 * when the system's unwinds through Rust, as it does when Python ends a daemon thread. */
#define EXPORT(name) \
  void _Unwind_##name(void) {}

EXPORT(Backtrace)
EXPORT(DeleteException)
EXPORT(FindEnclosingFunction)
EXPORT(GetCFA)
EXPORT(GetDataRelBase)
EXPORT(GetIP)
EXPORT(GetIPInfo)
EXPORT(GetLanguageSpecificData)
EXPORT(GetRegionStart)
EXPORT(GetTextRelBase)
EXPORT(RaiseException)
EXPORT(Resume)
EXPORT(SetGR)
EXPORT(SetIP)
