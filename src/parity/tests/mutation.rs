//! Feeds damaged cases, reports and messages to their readers, which may refuse them but never panic.
//!
//! `ISOGPU_FUZZ_SECONDS=600` goes on for that long, past the first few hundred seeds.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::Value;

use crate::info::{DeviceId, Profile};
use crate::io::Array;
use crate::parity::frame::{self, Arrays, Reader};
use crate::parity::render;
use crate::parity::report::{Machine, Report};
use crate::parity::verdict::Verdict;
use crate::parity::worker::{Manner, REPLY, REQUEST, Reply, Request};
use crate::workload::case::{Attachments, Case, Plan};
use crate::workload::suite::FILES;

const RECORDED: &[u8] = include_bytes!("../../../reports/h100.report");

/// None is a size that is both allowed and slow.
const NUMBERS: [&str; 14] = [
    "0",
    "1",
    "2",
    "3",
    "-1",
    "63",
    "0.5",
    "1e308",
    "nan",
    "[]",
    "[0, 0]",
    "\"n\"",
    "1099511627776",
    "9223372036854775807",
];

struct Dice(TestRng);

impl Dice {
    fn below(&mut self, count: usize) -> usize {
        self.0.next_u64() as usize % count.max(1)
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    fn damage_bytes(&mut self, bytes: &mut Vec<u8>) {
        // Half of the time in the title and the first length.
        let span = self.pick(&[bytes.len(), bytes.len().min(32)]);
        let at = self.below(span);
        match self.below(3) {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, self.below(256) as u8),
            _ => bytes[at] ^= 1 << self.below(8),
        }
    }

    /// Changes a value somewhere down a random path.
    fn damage_json(&mut self, value: &mut Value) {
        let goes_deeper = self.below(12) > 0;
        match value {
            Value::Array(items) if !items.is_empty() => {
                let at = self.below(items.len());
                match (goes_deeper, self.below(2)) {
                    (true, _) => self.damage_json(&mut items[at]),
                    (_, 0) => drop(items.remove(at)),
                    _ => items.push(items[at].clone()),
                }
            }
            Value::Object(members) if !members.is_empty() => {
                let key = members
                    .keys()
                    .nth(self.below(members.len()))
                    .unwrap()
                    .clone();
                match goes_deeper {
                    true => self.damage_json(&mut members[&key]),
                    false => drop(members.remove(&key)),
                }
            }
            Value::Bool(flag) => *flag = !*flag,
            Value::Number(_) => {
                let numbers = [
                    "0",
                    "1",
                    "2",
                    "-1",
                    "5e-324",
                    "3e38",
                    "1.7e308",
                    "4294967296",
                    "18446744073709551615",
                ];
                *value = self.pick(&numbers).parse().unwrap();
            }
            _ => {
                *value = self
                    .pick(&["", "u8", "c128", "cpu", "<b>\u{1b}[2J&"])
                    .into()
            }
        }
    }

    /// A frame whose description is damaged under a right checksum, or whose bytes are.
    fn damaged_frame(&mut self, kind: &str, body: &Value, arrays: &Arrays) -> Vec<u8> {
        let (mut body, mut bytes) = (body.clone(), Vec::new());
        let changes = self.below(4);
        (0..changes).for_each(|_| self.damage_json(&mut body));
        frame::write(&mut bytes, kind, &body, arrays).unwrap();
        if changes == 0 {
            self.damage_bytes(&mut bytes);
        }
        bytes
    }
}

/// `attempt` returns whether its input was accepted. Some must be and some not, or the test shows nothing.
fn fuzz(what: &str, mut attempt: impl FnMut(&mut Dice) -> bool) {
    let seconds = std::env::var("ISOGPU_FUZZ_SECONDS").map_or(0, |it| it.parse().unwrap());
    let (start, mut counts) = (Instant::now(), [0; 2]);
    for seed in (0u64..).take_while(|&seed| seed < 300 || start.elapsed().as_secs() < seconds) {
        let mut dice = Dice(TestRng::from_seed(
            RngAlgorithm::ChaCha,
            &seed.to_le_bytes().repeat(4),
        ));
        let outcome = catch_unwind(AssertUnwindSafe(|| attempt(&mut dice)));
        counts[usize::from(outcome.unwrap_or_else(|_| panic!("seed {seed}")))] += 1;
    }
    println!("{what}: {} refused, {} accepted", counts[0], counts[1]);
    assert!(counts.iter().all(|&count| count > 10), "{counts:?}");
}

#[test]
fn damaged_cases() {
    // Smaller arrays, for more tries.
    let small = |text: &str| {
        text.replace("_000", "")
            .replace("131_072", "32")
            .replace("_0", "")
            .replace("1024", "8")
            .replace("2048", "16")
            .replace("256", "8")
            .replace("1009", "7")
            .replace("1000", "10")
            .replace("[64, 128]", "[4, 2]")
            .replace("3001", "3")
    };
    let texts = Vec::from_iter(FILES.iter().map(|it| small(it.1)));
    let is_word = |it: char| it.is_alphanumeric() || "_-.\"".contains(it);
    let words =
        |text| Vec::from_iter(str::split(text, |it| !is_word(it)).filter(|it| !it.is_empty()));
    let dictionary = Vec::from_iter(
        texts
            .iter()
            .flat_map(|it| words(it))
            .filter(|it| it.starts_with('"')),
    );
    fuzz("cases", |dice| {
        let original = &texts[dice.below(texts.len())];
        let mut text = original.clone();
        for _ in 0..=dice.below(3) {
            let old = dice.pick(&words(original));
            let lines = Vec::from_iter(original.lines());
            let (old, new) = match dice.below(8) {
                0 => (dice.pick(&lines), dice.pick(&lines)),
                1 => (dice.pick(&lines), ""),
                _ if old.starts_with('"') => (old, dice.pick(&dictionary)),
                _ if old.starts_with(|it: char| it.is_ascii_digit()) => (old, dice.pick(&NUMBERS)),
                _ => (old, dice.pick(&words(original))),
            };
            let places = Vec::from_iter(text.match_indices(old).map(|it| it.0));
            if !places.is_empty() {
                let at = dice.pick(&places);
                text.replace_range(at..at + old.len(), new);
            }
        }
        let Ok(case) = Case::parse(&text, Attachments::new()) else {
            return false;
        };
        let again = Case::parse(&case.to_toml().unwrap(), Attachments::new()).unwrap();
        assert_eq!(
            again.fingerprint().unwrap(),
            case.fingerprint().unwrap(),
            "{text}"
        );
        Plan::new(&case, false).is_ok_and(|plan| plan.expectations().is_ok())
    });
}

#[test]
fn damaged_reports() {
    let (whole, arrays): (Value, _) = Reader::new(RECORDED, None).read("report").unwrap();
    let cases = whole["cases"].as_array().unwrap();
    fuzz("reports", |dice| {
        let mut body =
            Value::from_iter(["machines", "devices"].map(|key| (key, whole[key].clone())));
        body["cases"] = vec![cases[dice.below(cases.len())].clone()].into();
        let arrays = Vec::from_iter(arrays.iter().map(|it| match dice.below(8) {
            0 => Arc::clone(it),
            len => Arc::new(Array::from_slice(&[len / 3], &[f32::NAN, 1.0][..len / 3]).unwrap()),
        }));
        // As from a case that has no expected values.
        if dice.below(2) == 0 {
            let runs = body["cases"][0]["runs"].as_array_mut().unwrap().iter_mut();
            let reads = runs.flat_map(|run| run["reads"].as_array_mut().unwrap());
            reads
                .filter(|it| it["array"].is_u64())
                .for_each(|it| it["distance"] = Value::Null);
        }
        let bytes = dice.damaged_frame("report", &body, &arrays);
        let Ok(mut report) = Report::read(&bytes[..], Some(bytes.len() as u64)) else {
            return false;
        };
        report.absorb(report.clone(), "again", |case| &case.fingerprint);
        let verdict = Verdict::new(&report);
        render::json(&verdict);
        for text in [
            render::html(&verdict),
            render::junit(&verdict),
            render::terminal(&verdict),
        ] {
            assert!(!text.contains("\u{1b}[2J"));
        }
        true
    });
}

#[test]
fn damaged_messages() {
    let recorded = Report::read(RECORDED, None).unwrap();
    let request = Request::Run {
        device: DeviceId::CPU,
        like: Some(Box::new(Profile::load("webgpu").unwrap())),
        manner: Box::new(Manner::default()),
        allow_native: false,
        case: "steps = [{ read = 'x' }]\nbuffers.x.file = 'x.npy'".to_owned(),
        files: vec!["x.npy".to_owned()],
    };
    let survey = Reply::Survey {
        machine: Machine::this(Vec::new()),
        devices: recorded
            .devices
            .iter()
            .flat_map(|it| it.info.clone())
            .collect(),
    };
    let runs = recorded.cases.iter().map(|case| Reply::Ran {
        outcome: case.runs[0].outcome.clone(),
        reads: case.runs[0]
            .reads
            .iter()
            .map(|it| (it.place.clone(), it.buffer.clone()))
            .collect(),
    });
    let request = serde_json::to_value(request).unwrap();
    let replies = Vec::from_iter(
        runs.chain([survey])
            .map(|it| serde_json::to_value(it).unwrap()),
    );
    let arrays = vec![Arc::new(Array::from_slice(&[2], &[1.0f32, 2.0]).unwrap())];
    fuzz("messages", |dice| {
        if dice.below(2) == 0 {
            let reply = &replies[dice.below(replies.len())];
            let bytes = dice.damaged_frame(REPLY, reply, &arrays);
            return Reader::new(&bytes[..], None).read::<Reply>(REPLY).is_ok();
        }
        let bytes = dice.damaged_frame(REQUEST, &request, &arrays);
        let request = Reader::new(&bytes[..], None).read(REQUEST);
        request
            .and_then(|(request, arrays)| crate::parity::worker::answer(request, arrays, &mut None))
            .is_ok()
    });
}
