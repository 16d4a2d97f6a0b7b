//! NVRTC, which is loaded on first use.

use std::env;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::ptr::null_mut;
use std::sync::OnceLock;

use libloading::Library;

use super::{Compiled, entries, headers_under, toolkits};

/// Newest first.
const LIBRARY_NAMES: &[&str] = if cfg!(windows) {
    &[
        "nvrtc64_130_0.dll",
        "nvrtc64_120_0.dll",
        "nvrtc64_112_0.dll",
        "nvrtc64_102_0.dll",
    ]
} else {
    &[
        "libnvrtc.so.13",
        "libnvrtc.so.12",
        "libnvrtc.so.11.2",
        "libnvrtc.so.10.2",
        "libnvrtc.so",
    ]
};

/// Those of CUDA 10.2, which has no call to list them.
const OLD_ARCHITECTURES: [c_int; 9] = [50, 52, 53, 60, 61, 62, 70, 72, 75];

const INTEGERS: &CStr = c"#pragma once
typedef signed char int8_t; typedef unsigned char uint8_t; typedef short int16_t; typedef unsigned short uint16_t;
typedef int int32_t; typedef unsigned uint32_t; typedef ptrdiff_t int64_t; typedef size_t uint64_t;
typedef ptrdiff_t intptr_t; typedef size_t uintptr_t;
namespace std { using ::int8_t; using ::uint8_t; using ::int16_t; using ::uint16_t; using ::int32_t; using ::uint32_t;
using ::int64_t; using ::uint64_t; using ::intptr_t; using ::uintptr_t; using ::size_t; using ::ptrdiff_t; }
#define INT32_MIN (-INT32_MAX - 1)
#define INT32_MAX 0x7fffffff
#define UINT32_MAX 0xffffffffu
#define INT64_MIN (-INT64_MAX - 1)
#define INT64_MAX 0x7fffffffffffffffll
#define UINT64_MAX 0xffffffffffffffffull
";
const LIMITS: &CStr = c"#pragma once
#define INT_MIN (-INT_MAX - 1)
#define INT_MAX 0x7fffffff
#define UINT_MAX 0xffffffffu
";
const FLOATS: &CStr = c"#pragma once
#define FLT_MIN 1.17549435e-38f
#define FLT_MAX 3.40282347e+38f
#define FLT_EPSILON 1.19209290e-7f
#define DBL_MIN 2.2250738585072014e-308
#define DBL_MAX 1.7976931348623157e+308
#define DBL_EPSILON 2.2204460492503131e-16
";
const MATHS: &CStr = c"#pragma once
#define M_PI 3.14159265358979323846
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
";

/// Host headers that files of kernels include out of habit. NVRTC has their functions built in, and not the files.
const STAND_INS: [(&CStr, &CStr); 21] = [
    (c"stdint.h", INTEGERS),
    (c"cstdint", c"#include <stdint.h>\n"),
    (c"limits.h", LIMITS),
    (c"climits", LIMITS),
    (c"float.h", FLOATS),
    (c"cfloat", FLOATS),
    (c"math.h", MATHS),
    (c"cmath", MATHS),
    (c"stdio.h", c""),
    (c"cstdio", c""),
    (c"stdlib.h", c""),
    (c"cstdlib", c""),
    (c"stddef.h", c""),
    (c"cstddef", c""),
    (c"string.h", c""),
    (c"cstring", c""),
    (c"assert.h", c""),
    (c"cassert", c""),
    (c"cuda.h", c""),
    (c"cuda_runtime.h", c""),
    (c"device_launch_parameters.h", c""),
];

const SUCCESS: c_int = 0;

type Handle = *mut c_void;
type Strings = *const *const c_char;
type Create = unsafe extern "C" fn(
    *mut Handle,
    *const c_char,
    *const c_char,
    c_int,
    Strings,
    Strings,
) -> c_int;

/// One of the texts that a compiled program holds: the call for its size, and the call that copies it.
type Text = (
    unsafe extern "C" fn(Handle, *mut usize) -> c_int,
    unsafe extern "C" fn(Handle, *mut c_char) -> c_int,
);

pub(crate) struct Nvrtc {
    /// As the driver gives its own: 12090 for CUDA 12.9.
    pub version: u32,
    pub architectures: Vec<u32>,
    pub(super) headers: Vec<PathBuf>,
    create: Create,
    compile: unsafe extern "C" fn(Handle, c_int, Strings) -> c_int,
    destroy: unsafe extern "C" fn(*mut Handle) -> c_int,
    log: Text,
    ptx: Text,
    _libraries: Vec<Library>,
}

/// A library that may be there, and what came of loading it.
type Candidate = (PathBuf, OnceLock<Option<Nvrtc>>);

fn in_folders(folders: impl Iterator<Item = PathBuf>) -> impl Iterator<Item = PathBuf> {
    let below = ["lib64", "lib", "bin", "bin/x64", "bin/x86_64"];
    let folders = folders.flat_map(move |root| below.map(|it| root.join(it)));
    let paths = folders.flat_map(|folder| LIBRARY_NAMES.iter().map(move |name| folder.join(name)));
    paths.filter(|it| it.is_file())
}

fn in_toolkits() -> Vec<PathBuf> {
    match env::var_os("ISOGPU_NVRTC") {
        Some(path) => vec![path.into()],
        None => {
            Vec::from_iter(in_folders(toolkits()).chain(LIBRARY_NAMES.iter().map(PathBuf::from)))
        }
    }
}

fn in_python_packages() -> Vec<PathBuf> {
    if env::var_os("ISOGPU_NVRTC").is_some() {
        return Vec::new();
    }
    // It imports nothing from the current folder, which may be a stranger's.
    let script = "import sys; sys.stdout.buffer.write('\\n'.join(sys.path).encode())";
    let listed = ["python3", "python"].into_iter().find_map(|python| {
        let mut command = Command::new(python);
        let output = command.args(["-c", script]).stdin(Stdio::null()).output();
        output.ok().filter(|it| it.status.success())
    });
    let listed = listed.map(|it| it.stdout).unwrap_or_default();
    let listed = String::from_utf8_lossy(&listed);
    let folders = listed.lines().map(Path::new).filter(|it| it.is_absolute());
    let packages =
        folders.flat_map(|it| ["nvidia/cu13", "nvidia/cuda_nvrtc"].map(|name| it.join(name)));
    in_folders(packages).collect()
}

/// The headers that go with the library at `path`.
fn headers_for(path: &Path) -> Vec<PathBuf> {
    let package = path.ancestors().find(|it| it.ends_with("nvidia/cu13"));
    let packages = path
        .ancestors()
        .find(|it| it.ends_with("nvidia/cuda_nvrtc"));
    let roots = match (package, packages) {
        (Some(root), _) => vec![root.to_owned()],
        (_, Some(own)) => {
            Vec::from(["cuda_runtime", "cuda_nvcc", "cuda_cccl"].map(|it| own.with_file_name(it)))
        }
        _ => Vec::from_iter(
            path.ancestors()
                .nth(2)
                .filter(|_| path.is_absolute())
                .map(Path::to_owned),
        ),
    };
    let roots = roots.into_iter().chain(toolkits());
    roots.flat_map(|it| headers_under(&it)).collect()
}

impl Nvrtc {
    /// Each that is installed. One is loaded, and Python is asked, only when the iterator comes to it.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        static PLACES: [OnceLock<Vec<Candidate>>; 2] = [const { OnceLock::new() }; 2];
        let searches: [fn() -> Vec<PathBuf>; 2] = [in_toolkits, in_python_packages];
        let candidates = PLACES.iter().zip(searches).flat_map(|(place, search)| {
            place.get_or_init(|| {
                Vec::from_iter(search().into_iter().map(|it| (it, OnceLock::new())))
            })
        });
        candidates
            .filter_map(|(path, loaded)| loaded.get_or_init(|| Self::open(path).ok()).as_ref())
    }

    pub(super) fn any() -> Option<&'static Self> {
        Self::all().next()
    }

    fn open(path: &Path) -> Result<Self, libloading::Error> {
        // NVRTC asks for this one by name, which finds it only on the library path, or if it is loaded already.
        let builtins = entries(path.parent().unwrap_or(path)).filter(|it| {
            let name = it.file_name().unwrap_or_default().to_string_lossy();
            name.contains("nvrtc-builtins") && !name.contains(".alt") && !name.ends_with(".a")
        });
        // SAFETY: loading NVRTC has no preconditions, each signature is the one in `nvrtc.h`, the list of
        // architectures has the length that NVRTC gave, and the library lives as long as the pointers into it.
        unsafe {
            let library = Library::new(path)?;
            let (mut major, mut minor) = (0, 0);
            library.get::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int>("nvrtcVersion")?(
                &mut major, &mut minor,
            );
            let ask = |name| library.get::<unsafe extern "C" fn(*mut c_int) -> c_int>(name);
            let mut architectures = OLD_ARCHITECTURES.to_vec();
            if let (Ok(count), Ok(list)) = (
                ask("nvrtcGetNumSupportedArchs"),
                ask("nvrtcGetSupportedArchs"),
            ) {
                let mut length = 0;
                count(&mut length);
                architectures = vec![0; length as usize];
                list(architectures.as_mut_ptr());
            }
            Ok(Self {
                version: (major * 1000 + minor * 10) as u32,
                architectures: architectures.into_iter().map(|it| it as u32).collect(),
                headers: headers_for(path),
                create: *library.get("nvrtcCreateProgram")?,
                compile: *library.get("nvrtcCompileProgram")?,
                destroy: *library.get("nvrtcDestroyProgram")?,
                log: (
                    *library.get("nvrtcGetProgramLogSize")?,
                    *library.get("nvrtcGetProgramLog")?,
                ),
                ptx: (
                    *library.get("nvrtcGetPTXSize")?,
                    *library.get("nvrtcGetPTX")?,
                ),
                _libraries: Vec::from_iter(
                    builtins.flat_map(|it| Library::new(it)).chain([library]),
                ),
            })
        }
    }

    /// The PTX, or else the log. `text` names its file in a `#line`.
    pub fn compile(&self, text: &str, includes: &[&Path], options: &[String]) -> Compiled {
        let text = CString::new(text).map_err(|_| "it holds a zero byte")?;
        let folders = includes
            .iter()
            .copied()
            .chain(self.headers.iter().map(PathBuf::as_path));
        let options = (options.iter().cloned())
            .chain(folders.map(|it| format!("-I{}", it.display())))
            .chain(["-w".to_owned()]);
        let options = Vec::from_iter(options.flat_map(CString::new));
        let options = Vec::from_iter(options.iter().map(|option| option.as_ptr()));
        // The user's own header of such a name comes first.
        let is_absent = |name: &CStr| {
            !includes
                .iter()
                .any(|it| it.join(&*name.to_string_lossy()).exists())
        };
        let stand_ins = STAND_INS.iter().filter(|it| is_absent(it.0));
        let (names, headers): (Vec<_>, Vec<_>) =
            stand_ins.map(|it| (it.0.as_ptr(), it.1.as_ptr())).unzip();
        let mut program = null_mut();
        // SAFETY: every string ends in a zero and outlives the calls, the counts are those of the
        // arrays, the text's buffer has the size that NVRTC asked for, and the program is destroyed last.
        unsafe {
            // NVRTC looks for headers in the folder of this name, so it is one that does not exist.
            let (name, count) = (c"/<nvrtc>/source".as_ptr(), names.len() as c_int);
            let status = (self.create)(
                &mut program,
                text.as_ptr(),
                name,
                count,
                headers.as_ptr(),
                names.as_ptr(),
            );
            if status != SUCCESS {
                return Err(format!("NVRTC failed to start, with code {status}"));
            }
            let is_compiled =
                (self.compile)(program, options.len() as c_int, options.as_ptr()) == SUCCESS;
            let (measure, copy) = if is_compiled { self.ptx } else { self.log };
            let (mut size, mut text) = (0, Vec::new());
            if measure(program, &mut size) == SUCCESS {
                text.resize(size + 1, 0u8);
                copy(program, text.as_mut_ptr().cast());
            }
            (self.destroy)(&mut program);
            let text = String::from_utf8_lossy(&text)
                .trim_end_matches('\0')
                .to_owned();
            if is_compiled { Ok(text) } else { Err(text) }
        }
    }
}
