//! `isogpu check` and `isogpu compare`, as their users meet them.

mod cases;
mod differences;
mod machines;
mod outputs;
mod sizes;
mod times;
mod verdicts;

use serde_json::Value;

use crate::common::{device_ids, isogpu};
use crate::run_command::{Folder, Outcome};

/// Never ends. It is only ever run on the CPU backend, in a worker.
const ENDLESS: &str = "
    steps = [{ launch = 'spin', threads = 1, bind.flag = 'flag' }, { read = 'flag' }]
    buffers.flag = { type = 'u32', shape = 2 }
    kernels.spin.source = '''
        @group(0) @binding(0) var<storage, read_write> flag: array<u32>;
        @compute @workgroup_size(1) fn spin() { while flag[0] == 0u { flag[1] += 1u; } }'''";

const SORT: &str = "
    steps = [{ sort = 'keys' }, { read = 'keys' }]
    buffers.keys = { type = 'u32', shape = 500, generate = 'uniform' }";

/// Has no expected values, so it takes two devices to compare anything.
const DOUBLE: &str = "
    steps = [{ launch = 'double', threads = 64, bind.data = 'data' }, { read = 'data' }]
    buffers.data = { type = 'f32', shape = 64, generate = 'ramp' }
    kernels.double.source = '''
        @group(0) @binding(0) var<storage, read_write> data: array<f32>;
        @compute @workgroup_size(64) fn double(@builtin(global_invocation_id) id: vec3u) { data[id.x] *= 2.0; }'''";

fn folder_with(files: &[(&str, &str)]) -> Folder {
    let folder = Folder::with_kernel("");
    files
        .iter()
        .for_each(|(name, text)| folder.write(name, text));
    folder
}

impl Folder {
    /// Runs isogpu here with `--json`. Arguments are split at spaces, and `+` then stands for a space.
    fn call(&self, arguments: &str) -> Outcome {
        let arguments = arguments.split_whitespace().map(|it| it.replace('+', " "));
        let output = isogpu()
            .current_dir(self.path(""))
            .args(arguments)
            .arg("--json")
            .output()
            .unwrap();
        let json: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let results = json["cases"]
            .as_array()
            .into_iter()
            .flatten()
            .flat_map(|it| it["results"].as_array().unwrap());
        let details =
            String::from_iter(results.map(|it| format!("{} {}\n", it["device"], it["details"])));
        Outcome {
            status: output.status.code().unwrap(),
            remarks: String::from_utf8_lossy(&output.stderr).into_owned() + &details,
            json,
        }
    }

    fn check_everywhere(&self, arguments: &str) -> Outcome {
        let devices = String::from_iter(device_ids().iter().map(|id| format!(" --device {id}")));
        self.call(&format!("check {arguments} {devices}"))
    }
}

impl Outcome {
    #[track_caller]
    fn fails(self) -> Self {
        assert_eq!(self.status, 1, "{}", self.remarks);
        self
    }

    fn results(&self, case: usize) -> &[Value] {
        self.json["cases"][case]["results"].as_array().unwrap()
    }

    fn statuses(&self, case: usize) -> Vec<&str> {
        self.results(case)
            .iter()
            .map(|it| it["status"].as_str().unwrap())
            .collect()
    }

    /// The first case's findings of this kind.
    fn findings(&self, kind: &str) -> String {
        let findings = self.json["cases"][0]["findings"].as_array().unwrap().iter();
        findings
            .filter(|it| it["kind"] == kind)
            .map(|it| it["text"].as_str().unwrap())
            .collect()
    }

    #[track_caller]
    fn says(&self, words: &str) {
        assert!(
            self.remarks.contains(words),
            "no `{words}` in: {}",
            self.remarks
        );
    }
}

fn check_on_cpu(case: &str) -> Outcome {
    folder_with(&[("c.toml", case)]).call("check c.toml --device cpu")
}

/// The command that `--remote` takes for this very isogpu.
fn this_isogpu() -> String {
    format!(
        "'{}'",
        isogpu().get_program().to_str().unwrap().replace(' ', "+")
    )
}
