//! The libraries that stay a host's own: those of its system, and those that must match its GPU's driver.

/// The libraries of glibc, which work only with the loader of their own release. `libcrypt` is not listed, because it
/// is now a separate project.
const GLIBC: &str = "libc libm libmvec libdl libpthread librt libutil libresolv libanl libBrokenLocale libthread_db \
                     libc_malloc_debug ld64";
const GLIBC_PREFIXES: [&str; 4] = ["ld-linux", "linux-vdso", "libnss_", "libnsl.so.1"];

const LINUX_DRIVERS: &str = "libcuda libcudadebugger libnvcuvid libnvoptix libOpenCL libamdocl64 libamdhip64 \
                             libhsa-runtime64 libhsakmt libze_loader libze_intel_gpu libigdrcl";
const LINUX_DRIVER_PREFIXES: [&str; 4] = ["libnvidia-", "libGLX_", "libEGL_", "libvulkan_"];

/// The DLLs of Windows 10 that programs import. Of the C runtimes, only `msvcrt` and `ucrtbase` are among them.
const WINDOWS: &str = "activeds advapi32 advpack amsi authz avicap32 avifil32 avrt bcrypt bcryptprimitives \
    bluetoothapis cabinet cfgmgr32 clusapi combase comctl32 comdlg32 coremessaging credui crypt32 cryptbase cryptnet \
    cryptsp cryptui d2d1 d3d10 d3d10_1 d3d11 d3d12 d3d8 d3d9 d3dcompiler_47 dbgcore dbgeng dbghelp dcomp ddraw devobj \
    dhcpcsvc dhcpcsvc6 dinput dinput8 directml dnsapi dsound dwmapi dwrite dxcore dxgi dxva2 esent evr faultrep fltlib \
    fontsub fwpuclnt gdi32 gdiplus glu32 hid httpapi icu icuin icuuc imagehlp imm32 iphlpapi kernel32 kernelbase \
    ksuser ktmw32 logoncli lz32 mapi32 mf mfplat mfreadwrite mmdevapi mpr mprapi msacm32 mscms mscoree msi msimg32 \
    msvcp60 msvcp_win msvcrt msvfw32 mswsock ncrypt netapi32 netutils newdev normaliz ntdll ntdsapi odbc32 odbccp32 \
    ole32 oleacc oleaut32 oledlg opengl32 pdh powrprof profapi propsys psapi qwave rasapi32 rpcrt4 rstrtmgr samcli \
    sechost secur32 sensapi setupapi shcore shell32 shfolder shlwapi snmpapi srvcli sspicli tbs tdh ucrtbase \
    uiautomationcore urlmon user32 userenv usp10 uxtheme version virtdisk webservices websocket wer wevtapi \
    windowscodecs winhttp wininet winmm winscard winspool winsta wintrust winusb wkscli wlanapi wldap32 wldp ws2_32 \
    wsock32 wtsapi32 xinput1_4 xinput9_1_0 xmllite";

const WINDOWS_DRIVERS: &str = "nvcuda nvcuvid nvapi nvapi64 nvml nvencodeapi nvencodeapi64 nvofapi64 nvoptix opencl \
                               vulkan-1 amdhip64 amdhip64_6 amdhip64_7 amdocl64 atiadlxx atiadlxy aticalcl aticalcl64 \
                               aticalrt aticalrt64 ze_loader";

pub(super) fn is_part_of_glibc(name: &str) -> bool {
    // The name of musl's library has no version, and `libc.so` is never that of the GNU C library.
    let stem = name.split_once(".so.").map(|(stem, _)| stem);
    stem.is_some_and(|stem| is_among(stem, GLIBC)) || has_prefix(name, &GLIBC_PREFIXES)
}

pub(super) fn is_linux_driver(name: &str) -> bool {
    let stem = name.split_once(".so").map(|(stem, _)| stem);
    stem.is_some_and(|stem| is_among(stem, LINUX_DRIVERS)) || has_prefix(name, &LINUX_DRIVER_PREFIXES)
}

/// This and the other functions for Windows take a name in lower case.
pub(super) fn is_part_of_windows(name: &str) -> bool {
    name.strip_suffix(".dll").or(name.strip_suffix(".drv")).is_some_and(|stem| is_among(stem, WINDOWS))
}

/// An API set is no file, but a name that Windows maps to one of its own DLLs.
pub(super) fn is_windows_api_set(name: &str) -> bool {
    has_prefix(name, &["api-ms-", "ext-ms-"])
}

pub(super) fn is_windows_driver(name: &str) -> bool {
    name.strip_suffix(".dll").is_some_and(|stem| is_among(stem, WINDOWS_DRIVERS))
}

fn is_among(stem: &str, names: &str) -> bool {
    names.split_whitespace().any(|name| name == stem)
}

fn has_prefix(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn linux_keeps_only_its_c_library_and_its_drivers() {
        let is_kept = |name| is_part_of_glibc(name) || is_linux_driver(name);
        for name in ["libc.so.6", "libm.so.6", "ld-linux-x86-64.so.2", "libcuda.so.1", "libnvidia-ml.so.1"] {
            assert!(is_kept(name), "{name}");
        }
        for name in ["libc.so", "libcrypt.so.1", "libcudart.so.12", "libstdc++.so.6", "libz.so.1", "libX11.so.6"] {
            assert!(!is_kept(name), "{name}");
        }
    }

    #[test]
    fn the_compilers_runtimes_are_not_part_of_windows() {
        assert!(["kernel32.dll", "msvcrt.dll", "winspool.drv"].into_iter().all(is_part_of_windows));
        let runtimes = ["vcruntime140.dll", "msvcp140.dll", "vcomp140.dll", "libwinpthread-1.dll", "ucrtbased.dll"];
        assert!(!runtimes.into_iter().any(is_part_of_windows));
    }
}
