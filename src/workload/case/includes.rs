//! Finds the files that a case's CUDA C may include, before any compiler sees it.
//!
//! Cases travel between people, and `#include "/home/me/secret"` would put that file into an error message or a
//! result. No compiler can be told where not to look. So every directive that could name a file is found here,
//! whatever `#if` surrounds it, and the compiler gets copies of the files that passed, in a folder of their own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use crate::error::{Error, ErrorKind, Result};
use crate::io::{in_file, read_text};
use crate::shader::MAX_SOURCE_BYTES;

const MAX_FILES: usize = 1000;
const MAX_BYTES: usize = 64 << 20;

/// Headers of the language and the system, which nvcc's host compiler supplies. A name with `.h` is also allowed in
/// C++'s spelling, such as `cstdio`.
const STANDARD: &str = "assert.h complex.h ctype.h errno.h fcntl.h fenv.h float.h getopt.h inttypes.h limits.h locale.h \
    malloc.h math.h memory.h omp.h pthread.h signal.h stdarg.h stdbool.h stddef.h stdint.h stdio.h stdlib.h string.h \
    strings.h sys/stat.h sys/time.h sys/types.h time.h unistd.h wchar.h windows.h cuda.h cuda_runtime.h \
    cuda_runtime_api.h device_launch_parameters.h algorithm array atomic bit bitset chrono complex deque exception \
    filesystem fstream functional initializer_list iomanip ios iostream istream iterator limits list map memory mutex \
    new numbers numeric optional ostream queue random set span sstream stack stdexcept string string_view thread tuple \
    type_traits unordered_map unordered_set utility variant vector";

/// A source and all that it may include from a folder.
pub(super) struct Sources {
    /// By their paths within the folder.
    pub files: BTreeMap<PathBuf, String>,
    /// The first way in which it might read a file elsewhere.
    pub escape: Option<Error>,
}

pub(super) struct Search<'a> {
    pub folder: &'a Path,
    /// Within `folder`.
    pub includes: &'a [PathBuf],
    pub toolkit: &'a [PathBuf],
}

impl Search<'_> {
    /// `text` is to be compiled as the file `main`, within the folder.
    pub fn sources(&self, main: &Path, text: &str) -> Result<Sources> {
        let mut found = Sources {
            files: BTreeMap::from([(main.to_owned(), tidy(text))]),
            escape: None,
        };
        let (mut waiting, mut seen_in_toolkit) = (vec![main.to_owned()], BTreeSet::new());
        let mut bytes = text.len();
        while let Some(file) = waiting.pop() {
            for (line, directive) in directives(&found.files[&file]) {
                let path = match self.follow(&file, &directive, &mut seen_in_toolkit) {
                    Ok(Some(path)) if !found.files.contains_key(&path) => path,
                    Ok(_) => continue,
                    Err(problem) => {
                        let error = escape(&format!("{}:{line}: {problem}", file.display()));
                        found.escape.get_or_insert(error.with("line", line));
                        continue;
                    }
                };
                let text = read_text(&self.folder.join(&path), MAX_SOURCE_BYTES as u64)?;
                bytes += text.len();
                if found.files.len() >= MAX_FILES || bytes > MAX_BYTES {
                    let message = format!(
                        "it includes over the limit of {MAX_FILES} files or {MAX_BYTES} bytes"
                    );
                    return Err(in_file(main)(Error::new(ErrorKind::InvalidKernel, message)));
                }
                found.files.insert(path.clone(), tidy(&text));
                waiting.push(path);
            }
        }
        Ok(found)
    }

    /// The file in the folder that a directive of `file` reads, if any.
    fn follow(
        &self,
        file: &Path,
        directive: &Directive,
        seen: &mut BTreeSet<PathBuf>,
    ) -> Result<Option<PathBuf>, String> {
        let (name, is_quoted) = match directive {
            Directive::Include { name, is_quoted } => (name, *is_quoted),
            Directive::Computed => {
                return Err("this `#include` takes its file's name from a macro".to_owned());
            }
            Directive::Other(word) => return Err(format!("`#{word}` may name any file")),
        };
        let outside = || format!("`{name}` is outside the case's folder and the toolkit");
        let path = PathBuf::from(name.replace('\\', "/"));
        let beside = file.parent().filter(|_| is_quoted);
        // A compiler tries each folder in turn, so a name that climbs has to be found in the first.
        let climbs = path.components().any(|it| it == Component::ParentDir);
        let others = self
            .includes
            .iter()
            .map(PathBuf::as_path)
            .filter(|_| !climbs);
        within(beside.unwrap_or(Path::new("")), &path).ok_or_else(outside)?;
        for candidate in beside
            .into_iter()
            .chain(others)
            .filter_map(|it| within(it, &path))
        {
            if self.folder.join(&candidate).exists() {
                return self
                    .holds(&candidate)
                    .then_some(Some(candidate))
                    .ok_or_else(outside);
            }
        }
        let is_standard = STANDARD.split(' ').any(|it| {
            it == name
                || it
                    .strip_suffix(".h")
                    .is_some_and(|stem| name.strip_prefix('c') == Some(stem))
        });
        match self.toolkit.iter().any(|it| it.join(&path).is_file()) {
            _ if climbs => Err(outside()),
            true if self.toolkit_computes(&path, seen) => {
                Err(format!("`{name}` includes files that a macro names"))
            }
            is_in_toolkit if is_in_toolkit || is_standard => Ok(None),
            _ => Err(format!(
                "`{name}` is in neither the case's folder nor the toolkit"
            )),
        }
    }

    /// Whether `path` is a regular file, and no link takes it out of the folder.
    pub fn holds(&self, path: &Path) -> bool {
        let [top, file] = [Path::new("."), path].map(|it| self.folder.join(it).canonicalize());
        top.is_ok_and(|top| file.is_ok_and(|it| it.starts_with(top) && it.is_file()))
    }

    /// Whether a header of the toolkit leads to an `#include` that the case's macros could redirect.
    fn toolkit_computes(&self, header: &Path, seen: &mut BTreeSet<PathBuf>) -> bool {
        let mut waiting = Vec::from_iter(self.toolkit.iter().map(|it| it.join(header)));
        while let Some(path) = waiting.pop() {
            let Some(path) = path
                .canonicalize()
                .ok()
                .filter(|it| seen.insert(it.clone()))
            else {
                continue;
            };
            let text = std::fs::read(&path).unwrap_or_default();
            for (_, directive) in directives(&String::from_utf8_lossy(&text)) {
                match directive {
                    Directive::Computed => return true,
                    Directive::Include { name, .. } => {
                        let folders = self
                            .toolkit
                            .iter()
                            .map(PathBuf::as_path)
                            .chain(path.parent());
                        waiting.extend(folders.map(|it| it.join(&name)));
                    }
                    Directive::Other(_) => {}
                }
            }
        }
        false
    }
}

pub(super) fn escape(problem: &str) -> Error {
    let message = format!("{problem}. If you trust the case, pass --allow-outside-files");
    Error::new(ErrorKind::InvalidFile, message)
}

/// `path` from the subfolder `start`, unless it leaves the whole. It may climb only before it descends.
pub(super) fn within(start: &Path, path: &Path) -> Option<PathBuf> {
    let (mut joined, mut has_descended) = (start.to_owned(), false);
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if !has_descended && joined.pop() => {}
            Component::Normal(name) if !name.to_string_lossy().contains(':') => {
                has_descended = true;
                joined.push(name);
            }
            _ => return None,
        }
    }
    Some(joined)
}

/// Compilers differ over a backslash that spaces follow, and over what ends a line.
fn tidy(text: &str) -> String {
    let text = text.replace("\r\n", "\n");
    let lines = text.split(['\n', '\r']).map(|line| match line.trim_end() {
        trimmed if trimmed.ends_with('\\') => trimmed,
        _ => line,
    });
    Vec::from_iter(lines).join("\n")
}

#[derive(Debug, PartialEq)]
enum Directive {
    Include { name: String, is_quoted: bool },
    Computed,
    Other(String),
}

/// With their lines. Strings and block comments are not told from code, so that no trick with them hides one.
fn directives(text: &str) -> Vec<(usize, Directive)> {
    let (mut joined, mut starts) = (String::with_capacity(text.len()), Vec::new());
    for line in text.split('\n') {
        starts.push(joined.len());
        match line.strip_suffix('\\') {
            Some(continued) => joined.push_str(continued),
            None => joined.extend([line, "\n"]),
        }
    }
    let comment_ends = Vec::from_iter(joined.match_indices("*/").map(|it| it.0));
    let is_blank = |it: char| !it.is_ascii_graphic() && it != '\n';
    // Each comment is passed once, however many signs come before it.
    let mut passed = BTreeMap::new();
    let mut skip_blanks = |mut at: usize| {
        let mut comments = Vec::new();
        loop {
            at = joined.len() - joined[at..].trim_start_matches(is_blank).len();
            if !joined[at..].starts_with("/*") {
                break;
            }
            let end = comment_ends.get(comment_ends.partition_point(|&it| it < at + 2));
            at = end.map_or(joined.len(), |it| it + 2);
            if let Some(&known) = passed.get(&at) {
                at = known;
                break;
            }
            comments.push(at);
        }
        passed.extend(comments.into_iter().map(|it| (it, at)));
        at
    };

    let mut found = Vec::new();
    let line_of = |at: usize| starts.partition_point(|&it| it <= at);
    for trigraph in ["??=", "??/"] {
        found.extend(
            joined
                .find(trigraph)
                .map(|at| (line_of(at), Directive::Other(trigraph.to_owned()))),
        );
    }
    for (at, sign) in joined.match_indices("#").chain(joined.match_indices("%:")) {
        let before = joined[..at].trim_end_matches(is_blank);
        if !(before.is_empty() || before.ends_with('\n') || before.ends_with("*/")) {
            continue;
        }
        let start = skip_blanks(at + sign.len());
        let is_in_word = |it: &u8| it.is_ascii_alphanumeric() || *it == b'_';
        let word = &joined[start..][..joined[start..]
            .bytes()
            .take(16)
            .take_while(is_in_word)
            .count()];
        let rest = &joined[skip_blanks(start + word.len())..];
        let rest = String::from_iter(rest.chars().take(512).take_while(|&it| it != '\n'));
        let directive = match word {
            "include" => {
                let quoted = rest.strip_prefix('"').and_then(|it| it.split_once('"'));
                match quoted.or(rest.strip_prefix('<').and_then(|it| it.split_once('>'))) {
                    Some((name, _)) => Directive::Include {
                        name: name.to_owned(),
                        is_quoted: quoted.is_some(),
                    },
                    None => Directive::Computed,
                }
            }
            "include_next" | "import" | "embed" | "using" => Directive::Other(word.to_owned()),
            "pragma"
                if ["dependency", "include_alias", "pch"]
                    .iter()
                    .any(|it| rest.contains(it)) =>
            {
                Directive::Other(word.to_owned())
            }
            // A compiler's message quotes the lines of the file that this names.
            "line" if rest.len() > 64 || rest.trim().parse::<u32>().is_err() => {
                Directive::Other(word.to_owned())
            }
            _ if word.starts_with(|it: char| it.is_ascii_digit()) => {
                Directive::Other("line".to_owned())
            }
            _ => continue,
        };
        found.push((line_of(at), directive));
    }
    found.sort_by_key(|it| it.0);
    found
}
