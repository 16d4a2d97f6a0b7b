//! The PTX of a twin. CUDA C goes through NVRTC, which is loaded on first use.

use std::env;
use std::ffi::{CString, c_char, c_int, c_void};
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use libloading::Library;

use crate::error::{Error, ErrorKind, Result};
use crate::shader::ptx::Ptx;
use crate::shader::{Program, Twin, TwinLanguage};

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
        "libnvrtc.so",
        "libnvrtc.so.13",
        "libnvrtc.so.12",
        "libnvrtc.so.11.2",
        "libnvrtc.so.10.2",
    ]
};

/// What to ask of an NVRTC that is older than the GPU, which loads older PTX too.
const OLDER_ARCHITECTURES: [u32; 4] = [90, 80, 75, 53];

const SUCCESS: c_int = 0;
const INVALID_OPTION: c_int = 5;

pub(super) fn translate(twin: &Twin, program: &Program, sm: u32) -> Result<Ptx> {
    match twin.language {
        TwinLanguage::Ptx => twin.fit(&twin.text, program),
        TwinLanguage::CudaC => {
            let ptx = Nvrtc::get()?.compile(&twin.text, sm, program.options.strict_float)?;
            twin.fit(&ptx, program)
        }
    }
}

type Handle = *mut c_void;
type Strings = *const *const c_char;

/// One of the texts that a compiled program holds: the call for its size, and the call that copies it.
type Text = (
    unsafe extern "C" fn(Handle, *mut usize) -> c_int,
    unsafe extern "C" fn(Handle, *mut c_char) -> c_int,
);

struct Nvrtc {
    create: unsafe extern "C" fn(
        *mut Handle,
        *const c_char,
        *const c_char,
        c_int,
        Strings,
        Strings,
    ) -> c_int,
    compile: unsafe extern "C" fn(Handle, c_int, Strings) -> c_int,
    destroy: unsafe extern "C" fn(*mut Handle) -> c_int,
    log: Text,
    ptx: Text,
    _library: Library,
}

/// The folders where a CUDA toolkit may be.
fn toolkits() -> impl Iterator<Item = PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH"]
        .into_iter()
        .filter_map(env::var_os);
    let usual = cfg!(unix).then(|| "/usr/local/cuda".into());
    named.chain(usual).map(PathBuf::from)
}

fn candidates() -> Vec<PathBuf> {
    if let Some(path) = env::var_os("ISOGPU_NVRTC") {
        return vec![path.into()];
    }
    let folders =
        toolkits().flat_map(|root| ["lib64", "lib", "bin", "bin/x64"].map(|it| root.join(it)));
    let folders = [PathBuf::new()].into_iter().chain(folders);
    let paths = folders.flat_map(|folder| LIBRARY_NAMES.iter().map(move |name| folder.join(name)));
    paths.collect()
}

impl Nvrtc {
    fn get() -> Result<&'static Self> {
        static NVRTC: OnceLock<Option<Nvrtc>> = OnceLock::new();
        let found =
            NVRTC.get_or_init(|| candidates().into_iter().find_map(|it| Self::open(it).ok()));
        found.as_ref().ok_or_else(|| {
            let message = "a twin in CUDA C needs NVRTC, which was not found; install it, \
                set ISOGPU_NVRTC to the library's path, or give the twin as PTX";
            Error::new(ErrorKind::MissingFeature, message).with("feature", "nvrtc")
        })
    }

    fn open(path: PathBuf) -> Result<Self, libloading::Error> {
        // SAFETY: loading NVRTC has no preconditions, each signature is the one in `nvrtc.h`, and the
        // library lives as long as the pointers into it.
        unsafe {
            let library = Library::new(path)?;
            Ok(Self {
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
                _library: library,
            })
        }
    }

    fn compile(&self, source: &str, sm: u32, strict_float: bool) -> Result<String> {
        let refuse = |log: &str| {
            let message = format!("the twin does not compile:\n{}", log.trim());
            Error::new(ErrorKind::InvalidKernel, message)
        };
        let source = CString::new(source.trim_start_matches('\u{feff}'));
        let source = source.map_err(|_| refuse("it holds a zero byte"))?;

        let older = OLDER_ARCHITECTURES.into_iter().filter(|&it| it < sm);
        let mut log = String::new();
        for architecture in [sm].into_iter().chain(older) {
            let mut options = vec![
                format!("--gpu-architecture=compute_{architecture}"),
                format!("--fmad={}", !strict_float),
            ];
            options.extend(toolkits().map(|root| format!("-I{}", root.join("include").display())));
            match self.compile_with(&source, options) {
                (SUCCESS, ptx) => return Ok(ptx),
                (INVALID_OPTION, complaint) => log = complaint,
                (_, log) => return Err(refuse(&log)),
            }
        }
        Err(refuse(&log))
    }

    /// NVRTC's status, and the PTX or else the log.
    fn compile_with(&self, source: &CString, options: Vec<String>) -> (c_int, String) {
        let options: Vec<_> = options.into_iter().flat_map(CString::new).collect();
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let mut program = null_mut();
        // SAFETY: every string ends in a zero and outlives the calls, the counts are those of the
        // arrays, the text's buffer has the size that NVRTC asked for, and the program is destroyed last.
        unsafe {
            let name = c"twin.cu".as_ptr();
            let status = (self.create)(&mut program, source.as_ptr(), name, 0, null(), null());
            if status != SUCCESS {
                return (status, format!("NVRTC failed to start, with code {status}"));
            }
            let status = (self.compile)(program, options.len() as c_int, options.as_ptr());
            let (measure, copy) = if status == SUCCESS {
                self.ptx
            } else {
                self.log
            };
            let (mut size, mut text) = (0, Vec::new());
            if measure(program, &mut size) == SUCCESS {
                text.resize(size + 1, 0u8);
                copy(program, text.as_mut_ptr().cast());
            }
            (self.destroy)(&mut program);
            let text = String::from_utf8_lossy(&text);
            (status, text.trim_end_matches('\0').to_owned())
        }
    }
}
