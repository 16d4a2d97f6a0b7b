//! Where a third party's driver or translator is known to break the specification.

use isogpu::{Backend, Device};

use crate::common::announce;

struct Deviation {
    /// A part of the device's name or driver. Empty for every device that wgpu drives.
    device: &'static str,
    /// How the descriptions of the wrong answers start.
    answers: &'static [&'static str],
    reason: &'static str,
}

const KNOWN: &[Deviation] = &[
    Deviation {
        device: "llvmpipe",
        answers: &["a sum of 100,000 ones gives 65535"],
        reason: "old versions of Mesa end every loop after 65,535 turns",
    },
    Deviation {
        device: "llvmpipe",
        answers: &["num_subgroups of 77 threads"],
        reason: "it does not count a last subgroup that is short",
    },
];

/// Fails unless each wrong answer is a known deviation of this device, and prints those that are.
pub fn assert_only_known(gpu: &Device, wrong: &[String]) {
    let info = gpu.info();
    let device = format!("{} ({})", info.name, info.driver);
    let is_ours = matches!(info.id.backend(), Backend::Cpu | Backend::Cuda);
    let mut unexplained = Vec::new();
    for answer in wrong {
        let known = KNOWN.iter().find(|known| {
            let is_listed = known.answers.iter().any(|start| answer.starts_with(start));
            is_listed && !is_ours && device.contains(known.device)
        });
        match known {
            Some(known) => announce(format_args!(
                "KNOWN DEVIATION of {device}: {answer}: {}",
                known.reason
            )),
            None => unexplained.push(answer.as_str()),
        }
    }
    assert!(unexplained.is_empty(), "\n{}", unexplained.join("\n"));
}
