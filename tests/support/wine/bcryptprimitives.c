/* Rust's standard library takes the seeds of its hash tables from this DLL of Windows, which Wine 8 lacks. */

#include <string.h>
#include <windows.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T count) {
    memset(bytes, (int)GetTickCount(), count);
    return TRUE;
}
