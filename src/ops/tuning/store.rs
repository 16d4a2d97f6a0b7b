//! The cache: a file for each device and subject. A file is replaced whole, so processes may write at once.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, process};

use serde::{Deserialize, Serialize};

use super::{Choice, Subject};
use crate::device::Device;

const VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 1 << 16;

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u32,
    key: Key,
    /// Of the subject's description.
    checksum: u32,
    choice: Choice,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Key {
    device: String,
    driver: String,
    /// A checksum of the limits and features, which a profile changes.
    limits: u32,
    subject: String,
}

fn checksum(text: &str) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(text.as_bytes());
    crc.sum()
}

fn locate(gpu: &Device, subject: &dyn Subject) -> Option<(PathBuf, Key)> {
    let (info, backend) = (gpu.info(), gpu.info().id.backend());
    let limits = serde_json::json!([info.limits, info.features, gpu.has_portable_ops()]);
    let key = Key {
        device: format!("{} {}", backend.name(), info.name),
        driver: info.driver.clone(),
        limits: checksum(&limits.to_string()),
        subject: subject.name(),
    };
    // The driver is not in the name, so an update's results replace the old ones.
    let (device, subject) = (checksum(&key.device) ^ key.limits, checksum(&key.subject));
    Some((
        gpu.tuning_folder()?
            .join(format!("{device:08x}-{subject:08x}.json")),
        key,
    ))
}

pub(super) fn load(gpu: &Device, subject: &dyn Subject) -> Option<Choice> {
    let (path, key) = locate(gpu, subject)?;
    let read = || -> io::Result<Entry> {
        let mut bytes = Vec::new();
        fs::File::open(&path)?
            .take(MAX_FILE_BYTES)
            .read_to_end(&mut bytes)?;
        Ok(serde_json::from_slice(&bytes)?)
    };
    let is_current = |entry: &Entry| {
        let plan = || subject.describe(gpu, &entry.choice).map(|it| checksum(&it));
        entry.version == VERSION && entry.key == key && plan() == Ok(entry.checksum)
    };
    match read() {
        Ok(entry) if is_current(&entry) => {
            tracing::debug!(name = key.subject, choice = %entry.choice, "using a tuned plan");
            return Some(entry.choice);
        }
        Ok(_) => tracing::info!(
            name = key.subject,
            ?path,
            "a tuned plan is stale, so it is ignored"
        ),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => {
            tracing::warn!(?path, %error, "a tuned plan cannot be read, so it is ignored")
        }
    }
    None
}

pub(in crate::ops) fn save(gpu: &Device, subject: &dyn Subject, choice: &Choice) {
    let (Some((path, key)), Ok(plan)) = (locate(gpu, subject), subject.describe(gpu, choice))
    else {
        return;
    };
    let entry = Entry {
        version: VERSION,
        key,
        checksum: checksum(&plan),
        choice: choice.clone(),
    };
    if let Err(error) = replace(&path, &entry) {
        tracing::warn!(?path, %error, "a tuned plan cannot be saved, so it lasts only as long as the device");
    }
}

fn replace(path: &Path, entry: &Entry) -> io::Result<()> {
    static WRITES: AtomicU64 = AtomicU64::new(0);
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let draft = path.with_extension(format!(
        "{}-{}",
        process::id(),
        WRITES.fetch_add(1, Ordering::Relaxed)
    ));
    let written = fs::write(&draft, serde_json::to_vec_pretty(entry)?)
        .and_then(|()| fs::rename(&draft, path));
    written.inspect_err(|_| drop(fs::remove_file(&draft)))
}
