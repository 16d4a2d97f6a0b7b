//! Cases: buffers, steps and expectations as data.
//!
//! A [`Case`] is a file with everything that it names read in. A [`Plan`] is a case that has been checked,
//! which a device can [`run`] and the host can follow for a [`reference`].

pub(crate) mod cuda;
mod data;
mod edit;
mod execute;
mod fibre;
mod filled;
pub(crate) mod format;
mod from_kernel;
mod includes;
mod load;
mod plan;
mod planner;
mod printed;
pub(crate) mod reference;
pub(crate) mod run;
mod sizes;
pub(crate) mod timing;

use std::collections::BTreeMap;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use toml::Value;

use crate::error::{Error, Result};
use crate::io::{Array, invalid_file};
use format::Document;

pub(crate) use plan::{Place, Plan};

/// Arrays by the name that a case's `file` keys give them.
pub(crate) type Attachments = BTreeMap<String, Arc<Array>>;

/// A case that needs nothing from the disk.
#[derive(Clone, Debug)]
pub(crate) struct Case {
    pub document: Document,
    pub attachments: Attachments,
}

impl Case {
    /// Reads a case whose kernels are written out in it, and whose files are among `attachments`.
    pub fn parse(text: &str, attachments: Attachments) -> Result<Self> {
        let refuse = |error: toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start));
            let line = before.unwrap_or_default().matches('\n').count() + 1;
            invalid_file(format!("line {line}: {}", error.message().trim())).with("line", line)
        };
        // First, or a newer case would be refused for whichever new key came first.
        let table: toml::Table = text.parse().map_err(refuse)?;
        if let Some(version) = table.get("version").and_then(Value::as_integer)
            && version != format::VERSION
        {
            return Err(invalid_file(format!(
                "the case has format version {version}, and this isogpu reads version {}",
                format::VERSION
            )));
        }
        Ok(Self {
            document: toml::from_str(text).map_err(refuse)?,
            attachments,
        })
    }

    pub fn to_toml(&self) -> Result<String> {
        let document = Document {
            version: Some(format::VERSION),
            ..self.document.clone()
        };
        toml::to_string(&document).map_err(|error| Error::internal(error.to_string()))
    }

    /// Names the work and what it expects, whatever the file's layout, comments, title and paths.
    pub fn fingerprint(&self) -> Result<String> {
        let mut document = Document {
            version: None,
            name: String::new(),
            about: String::new(),
            known: Vec::new(),
            ..self.document.clone()
        };
        for kernel in document.kernels.values_mut() {
            (kernel.file, kernel.include) = (None, Vec::new());
            kernel.source = kernel.digest.take().or(kernel.source.take());
        }
        let value =
            Value::try_from(document).map_err(|error| Error::internal(error.to_string()))?;
        let mut hasher = Sha256::new();
        absorb(&mut hasher, &value);
        Ok(short_digest(hasher))
    }

    pub fn has_cuda_kernel(&self) -> bool {
        let mut sources = self.document.kernels.values().flat_map(|it| &it.source);
        sources.any(|it| crate::shader::lift::is_ptx(it))
    }

    /// Keeps `array` under a name that follows from its contents, and returns that name.
    pub fn attach(attachments: &mut Attachments, array: Array) -> String {
        let mut hasher = Sha256::new();
        hasher.update(format!("{} {:?}\n", array.dtype(), array.shape()));
        hasher.update(array.bytes());
        let name = format!("{}.npy", short_digest(hasher));
        attachments.insert(name.clone(), Arc::new(array));
        name
    }
}

fn short_digest(hasher: Sha256) -> String {
    let digest = hasher.finalize();
    digest[..8].iter().map(|it| format!("{it:02x}")).collect()
}

/// Stored reports are matched by this encoding, so it can never change.
fn absorb(hasher: &mut Sha256, value: &Value) {
    let mut tagged = |tag: u8, number: u64| {
        hasher.update([tag]);
        hasher.update(number.to_le_bytes());
    };
    match value {
        Value::Boolean(flag) => tagged(b'b', (*flag).into()),
        Value::Integer(number) => tagged(b'i', *number as u64),
        Value::Float(number) => tagged(b'f', number.to_bits()),
        Value::Datetime(_) => tagged(b'd', 0),
        Value::String(text) => {
            tagged(b's', text.len() as u64);
            hasher.update(text);
        }
        Value::Array(items) => {
            tagged(b'a', items.len() as u64);
            items.iter().for_each(|item| absorb(hasher, item));
        }
        Value::Table(table) => {
            tagged(b't', table.len() as u64);
            for (key, item) in BTreeMap::from_iter(table) {
                absorb(hasher, &Value::String(key.clone()));
                absorb(hasher, item);
            }
        }
    }
}
