// hlsl.exe fxc|dxc LIBRARY SECONDS FILE...
//
// Compiles each file with Microsoft's compiler, with the flags that wgpu passes. Fails if one is refused, or takes
// over SECONDS of processor time.

#define COBJMACROS
#include <d3dcompiler.h>
#include <windows.h>

#include "files.h"

// The parts of dxcapi.h that are needed, which MinGW does not have.
typedef struct {
    const void *text;
    SIZE_T bytes;
    UINT encoding;
} DxcBuffer;

typedef struct DxcResult {
    const struct {
        void *unknown[3];
        HRESULT(WINAPI *status)(struct DxcResult *, HRESULT *);
        void *code;
        HRESULT(WINAPI *errors)(struct DxcResult *, ID3DBlob **);
    } *methods;
} DxcResult;

typedef struct DxcCompiler3 {
    const struct {
        void *unknown[3];
        HRESULT(WINAPI *compile)(struct DxcCompiler3 *, const DxcBuffer *, LPCWSTR *, UINT32, void *, REFIID, DxcResult **);
    } *methods;
} DxcCompiler3;

static const GUID DXC_COMPILER = {0x73e22d93, 0xe6ce, 0x47f3, {0xb5, 0xbf, 0xf0, 0x66, 0x4f, 0x39, 0xc1, 0xb0}};
static const GUID DXC_COMPILER_3 = {0x228b4687, 0x5a6a, 0x4730, {0x90, 0x0c, 0x97, 0x02, 0xb2, 0x20, 0x3f, 0x54}};
static const GUID DXC_RESULT = {0x58346cda, 0xdde7, 0x4497, {0x94, 0x61, 0x6f, 0x87, 0xaf, 0x5e, 0x06, 0x59}};

static HMODULE library;
static bool is_fxc;

static double processor_seconds(void) {
    FILETIME unused, user;
    GetProcessTimes(GetCurrentProcess(), &unused, &unused, &unused, &user);
    return ((UINT64)user.dwHighDateTime << 32 | user.dwLowDateTime) * 1e-7;
}

static HRESULT fxc(File file, const char *entry, ID3DBlob **errors) {
    pD3DCompile compile = (void *)GetProcAddress(library, "D3DCompile");
    ID3DBlob *code;
    return compile(file.data, file.bytes, NULL, NULL, NULL, entry, "cs_5_1", D3DCOMPILE_ENABLE_STRICTNESS, 0, &code, errors);
}

static HRESULT dxc(File file, const char *entry, ID3DBlob **errors) {
    HRESULT(WINAPI * create)(REFCLSID, REFIID, DxcCompiler3 **) = (void *)GetProcAddress(library, "DxcCreateInstance");
    WCHAR wide[256];
    MultiByteToWideChar(CP_UTF8, 0, entry, -1, wide, ARRAYSIZE(wide));
    LPCWSTR flags[] = {L"-E", wide, L"-T", L"cs_6_6", L"-HV", L"2018", L"-no-warnings", L"-Ges", L"-enable-16bit-types"};
    DxcBuffer source = {file.data, file.bytes, CP_UTF8};
    DxcCompiler3 *compiler;
    DxcResult *result;
    HRESULT status = create(&DXC_COMPILER, &DXC_COMPILER_3, &compiler);
    if (SUCCEEDED(status)) {
        status = compiler->methods->compile(compiler, &source, flags, ARRAYSIZE(flags), NULL, &DXC_RESULT, &result);
    }
    if (SUCCEEDED(status)) {
        result->methods->status(result, &status);
        result->methods->errors(result, errors);
    }
    return status;
}

static bool compile(File file) {
    const char *attribute = strstr(file.data, "[numthreads(");
    char entry[256];
    if (!attribute || sscanf(attribute, "%*[^]]] void %255[^(]", entry) != 1) {
        puts("there is no entry point");
        return false;
    }
    ID3DBlob *errors = NULL;
    HRESULT status = (is_fxc ? fxc : dxc)(file, entry, &errors);
    if (FAILED(status)) {
        int length = errors ? ID3D10Blob_GetBufferSize(errors) : 0;
        printf("error %#lx: %.*s\n", status, length, errors ? (char *)ID3D10Blob_GetBufferPointer(errors) : "");
    }
    return SUCCEEDED(status);
}

int main(int count, char **arguments) {
    if (count < 5 || !(library = LoadLibraryA(arguments[2]))) {
        fputs("usage: hlsl.exe fxc|dxc LIBRARY SECONDS FILE...\n", stderr);
        return 2;
    }
    is_fxc = strcmp(arguments[1], "fxc") == 0;
    return compile_all(arguments[1], atof(arguments[3]), arguments + 4);
}
