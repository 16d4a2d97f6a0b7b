//! The PTX of a twin. CUDA C goes through an NVRTC that suits the card and its driver.

use crate::error::{Error, ErrorKind, Result};
use crate::shader::cuda::nvrtc::Nvrtc;
use crate::shader::ptx::Ptx;
use crate::shader::{Program, Twin, TwinLanguage};

/// `driver` is the newest CUDA whose PTX the driver loads: 12020 for 12.2.
pub(super) fn translate(twin: &Twin, program: &Program, sm: u32, driver: u32) -> Result<Ptx> {
    if twin.language == TwinLanguage::Ptx {
        return twin.fit(&twin.text, program);
    }
    let installed = || Nvrtc::all().map(|it| (it, it.version, &it.architectures[..]));
    let (nvrtc, architecture) = choose(installed(), sm, driver)
        .ok_or_else(|| unsuitable(installed().map(|it| it.1).collect(), sm, driver))?;
    let options = [
        format!("--gpu-architecture=compute_{architecture}"),
        format!("--fmad={}", !program.options.strict_float),
    ];
    let source = twin.text.trim_start_matches('\u{feff}');
    let source = format!("#line 1 \"twin.cu\"\n{source}");
    let ptx = nvrtc.compile(&source, &[".".as_ref()], &options);
    let ptx = ptx.map_err(|log| {
        let message = format!("the twin does not compile:\n{}", log.trim());
        Error::new(ErrorKind::InvalidKernel, message)
    })?;
    twin.fit(&super::untouched::for_card(&ptx, sm, driver), program)
}

/// The first compiler that can target the card and is no newer than the driver, with the architecture to ask of it.
/// Failing that, a newer one will do, for most of its PTX is valid under an older version's number.
fn choose<'a, T>(
    installed: impl Iterator<Item = (T, u32, &'a [u32])>,
    sm: u32,
    driver: u32,
) -> Option<(T, u32)> {
    let mut newer = None;
    for (compiler, version, architectures) in installed {
        match architectures.iter().filter(|&&it| it <= sm).max() {
            Some(&best) if version <= driver => return Some((compiler, best)),
            Some(&best) => newer = newer.or(Some((compiler, best))),
            None => {}
        }
    }
    newer
}

fn unsuitable(mut versions: Vec<u32>, sm: u32, driver: u32) -> Error {
    let spelt = |version: &u32| format!("{}.{}", version / 1000, version % 1000 / 10);
    versions.dedup();
    let found = match Vec::from_iter(versions.iter().map(spelt)).join(" and ") {
        found if found.is_empty() => "which was not found".to_owned(),
        found => format!("and version {found} cannot compile for sm_{sm}"),
    };
    let message = format!(
        "a twin in CUDA C needs NVRTC, {found}; install that of CUDA {} or before, \
         set ISOGPU_NVRTC to the library's path, or give the twin as PTX",
        spelt(&driver)
    );
    Error::new(ErrorKind::MissingFeature, message).with("feature", "nvrtc")
}

#[cfg(test)]
mod tests {
    use super::choose;

    #[test]
    fn an_nvrtc_that_suits_the_card_and_the_driver_is_preferred() {
        let all: [(_, _, &[u32]); 3] = [
            ("13.0", 13_000, &[75, 90, 120]),
            ("12.9", 12_090, &[50, 53, 75, 90]),
            ("10.2", 10_020, &[50, 53, 75]),
        ];
        let chosen = |count, sm, driver| choose(all.into_iter().take(count), sm, driver);
        assert_eq!(chosen(3, 90, 13_000), Some(("13.0", 90)));
        assert_eq!(chosen(3, 61, 13_000), Some(("12.9", 53)));
        assert_eq!(chosen(3, 90, 12_020), Some(("10.2", 75)));
        assert_eq!(chosen(2, 53, 10_020), Some(("12.9", 53)));
        assert_eq!(chosen(1, 53, 10_020), None);
    }
}
