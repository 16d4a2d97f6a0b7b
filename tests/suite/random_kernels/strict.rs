//! The same kernels in strict mode, where wgpu gets them by way of the scalar IR.

use isogpu::{Backend, Language, Translator};

use super::{Case, Dialect, common_dialect, each_seed, seeds};
use crate::common::{announce, device_ids, skip};
use crate::portability::{complaint, has_checker};

#[test]
fn every_wgpu_device_gives_the_bits_of_the_cpu() {
    let mut ids = device_ids().to_vec();
    ids.retain(|id| !matches!(id.backend(), Backend::Cpu | Backend::Cuda));
    if ids.is_empty() {
        return skip("there is no wgpu device");
    }
    let seeds = seeds(0..2);
    for id in ids {
        each_seed(&seeds, id, &|seed, [cpu, gpu]| {
            let dialect = Dialect {
                strict_float: true,
                ..common_dialect(gpu, cpu)
            };
            let case = Case::new(seed, &dialect);
            Some((
                format!("{id}: {}", case.difference([cpu, gpu])?),
                case.source,
            ))
        });
        announce(format_args!(
            "{id} gives the CPU's bits on the random kernels {seeds:?}"
        ));
    }
}

#[test]
fn they_translate_to_every_language_and_spirv_val_accepts_them() {
    let has_validator = has_checker(Language::Spirv);
    each_seed(&seeds(0..10), "cpu".parse().unwrap(), &|seed, [cpu, _]| {
        let source = Case::new(seed, &common_dialect(cpu, cpu)).source;
        let finding = [Language::Spirv, Language::Msl, Language::Hlsl]
            .into_iter()
            .find_map(
                |language| match Translator::new(&source).strict_float(true).to(language) {
                    Ok(code) if language == Language::Spirv && has_validator => {
                        complaint(language, &code)
                    }
                    Err(error) if !error.to_string().contains("Metal has no f64") => {
                        Some(error.to_string())
                    }
                    _ => None,
                },
            );
        Some((finding?, source))
    });
}
