//! `isogpu run`: how files and settings become bindings, and what is refused.

use std::path::PathBuf;

use isogpu::Complex;
use npyz::WriterBuilder;
use serde_json::{Value, json};

use crate::common::{each_device_id, isogpu};

/// A folder that holds `k.wgsl`, and in which commands run.
pub struct Folder(tempfile::TempDir);

pub struct Outcome {
    pub status: i32,
    pub json: Value,
    pub remarks: String,
}

impl Outcome {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.status, 0, "{}", self.remarks);
        self
    }

    #[track_caller]
    pub fn is_refused(&self, kind: &str, says: &str) {
        let found = (self.status, self.json["error"]["kind"].as_str());
        assert_eq!(found, (2, Some(kind)), "{}", self.remarks);
        assert!(self.remarks.contains(says), "{}", self.remarks);
    }
}

impl Folder {
    pub fn with_kernel(source: impl AsRef<[u8]>) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("k.wgsl", source);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn save<T: npyz::AutoSerialize + Copy>(&self, name: &str, shape: &[u64], values: &[T]) {
        let mut bytes = Vec::new();
        let options = npyz::WriteOptions::new().default_dtype().shape(shape);
        let mut writer = options.writer(&mut bytes).begin_nd().unwrap();
        writer.extend(values.iter().copied()).unwrap();
        writer.finish().unwrap();
        self.write(name, bytes);
    }

    /// The shape and the values. It fails unless the file's type is exactly `T`.
    #[track_caller]
    pub fn load<T: npyz::Deserialize>(&self, name: &str) -> (Vec<u64>, Vec<T>) {
        let bytes = std::fs::read(self.path(name)).unwrap();
        let file = npyz::NpyFile::new(&bytes[..]).unwrap();
        (file.shape().to_vec(), file.into_vec().unwrap())
    }

    #[track_caller]
    pub fn assert_output<T: npyz::Deserialize + PartialEq + std::fmt::Debug>(&self, values: &[T]) {
        assert_eq!(self.load::<T>("out.npy").1, values);
    }

    pub fn command(&self, line: &str) -> std::process::Command {
        let mut command = isogpu();
        command
            .current_dir(self.0.path())
            .args(line.split_whitespace());
        command
    }

    pub fn json(&self, line: &str) -> Outcome {
        let output = self.command(line).arg("--json").output().unwrap();
        Outcome {
            status: output.status.code().unwrap(),
            json: serde_json::from_slice(&output.stdout).unwrap(),
            remarks: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// Files are read and written in the same way whatever the device, so the CPU stands for all.
    fn run(&self, options: &str) -> Outcome {
        self.json(&format!("run k.wgsl --device cpu {options}"))
    }
}

/// A kernel that runs `body` for each element `i` of `data`.
fn over_elements(element: &str, declarations: &str, body: &str) -> Folder {
    Folder::with_kernel(format!(
        "{declarations}
        @group(0) @binding(0) var<storage, read_write> data: array<{element}>;
        @compute @workgroup_size(4) fn main(@builtin(global_invocation_id) id: vec3u) {{
            let i = id.x;
            if i < arrayLength(&data) {{ {body} }}
        }}"
    ))
}

const FILTER: &str = "--threads 8 --in data=in.npy --out data=out.npy";

#[test]
fn the_matrix_product_runs_from_files_on_every_device() {
    const N: usize = 19;
    let folder = Folder::with_kernel(include_str!("../../examples/matmul.wgsl"));
    let a: Vec<f32> = (0..N * N).map(|at| (at % 7) as f32).collect();
    let b: Vec<f32> = (0..N * N).map(|at| (at % 5) as f32 - 2.0).collect();
    let entry = |at: usize| (0..N).map(|k| a[at / N * N + k] * b[k * N + at % N]).sum();
    let product: Vec<f32> = (0..N * N).map(entry).collect();
    folder.save("a.npy", &[19, 19], &a);
    folder.save("b.npy", &[19, 19], &b);
    each_device_id(|id| {
        let line = "run k.wgsl --threads 19,19 --set n=19 --in a=a.npy --in b=b.npy --out c=c.npy";
        let result = folder
            .json(&format!("{line} --device {id}"))
            .succeeds()
            .json;
        assert_eq!(result["device"], id.to_string());
        let output = json!({ "name": "c", "file": "c.npy", "dtype": "f32", "shape": [19, 19] });
        assert_eq!(result["outputs"], json!([output]));
        assert_eq!(folder.load("c.npy"), (vec![19, 19], product.clone()));
        std::fs::remove_file(folder.path("c.npy")).unwrap();
    });
}

#[test]
fn an_input_converts_without_loss_or_is_refused() {
    let floats = over_elements("f32", "", "data[i] *= 2.0;");
    floats.save("in.npy", &[2, 1], &[3i64, -(1 << 24)]);
    floats.run(FILTER).succeeds();
    assert_eq!(
        floats.load("out.npy"),
        (vec![2, 1], vec![6f32, -33_554_432.0])
    );
    floats.save("in.npy", &[2], &[0.5f64, f64::INFINITY]);
    floats.run(FILTER).succeeds();
    floats.assert_output(&[1f32, f32::INFINITY]);

    floats.save("in.npy", &[2], &[0.5f64, 0.1]);
    floats.run(FILTER).is_refused("invalid-binding", "0.1");
    floats.save("in.npy", &[1], &[(1i32 << 24) + 1]);
    floats.run(FILTER).is_refused("invalid-binding", "16777217");
    floats.save("in.npy", &[1], &[Complex::new(1f32, 2.0)]);
    floats
        .run(FILTER)
        .is_refused("invalid-binding", "`data: array<f32>`");

    let words = over_elements("u32", "", "data[i] += 1u;");
    words.save("in.npy", &[2], &[1f32, 255.0]);
    words.run(FILTER).succeeds();
    words.assert_output(&[2u32, 256]);
    words.save("in.npy", &[1], &[-1i32]);
    words.run(FILTER).is_refused("invalid-binding", "-1");
    words.save("in.npy", &[1], &[1.5f32]);
    words.run(FILTER).is_refused("invalid-binding", "1.5");
}

#[test]
fn vectors_and_matrices_are_padded_and_unpadded() {
    let vectors = over_elements("vec3f", "", "data[i] = data[i].zxy;");
    vectors.save("in.npy", &[2, 3], &[1f32, 2.0, 3.0, 4.0, 5.0, 6.0]);
    vectors.run(FILTER).succeeds();
    assert_eq!(
        vectors.load("out.npy"),
        (vec![2, 3], vec![3f32, 1.0, 2.0, 6.0, 4.0, 5.0])
    );
    vectors.save("in.npy", &[3, 4], &[0f32; 12]);
    vectors
        .run(FILTER)
        .is_refused("invalid-binding", "rows of 3 values");
    vectors.save("in.npy", &[4], &[0f32; 4]);
    vectors
        .run(FILTER)
        .is_refused("invalid-binding", "3 values for each element");

    let matrices = over_elements("mat2x3f", "", "data[i][1].x = data[i][0].z;");
    matrices.save("in.npy", &[1, 2, 3], &[1f32, 2.0, 3.0, 4.0, 5.0, 6.0]);
    matrices.run(FILTER).succeeds();
    assert_eq!(
        matrices.load("out.npy"),
        (vec![1, 2, 3], vec![1f32, 2.0, 3.0, 3.0, 5.0, 6.0])
    );

    let pairs = over_elements("vec2f", "", "data[i].y *= -1.0;");
    pairs.save("in.npy", &[1], &[Complex::new(1f64, 2.0)]);
    pairs.run(FILTER).succeeds();
    assert_eq!(
        pairs.load("out.npy"),
        (vec![1], vec![Complex::new(1f32, -2.0)])
    );
}

#[test]
fn a_struct_is_a_row_of_its_scalars() {
    let folder = over_elements(
        "Particle",
        "struct Particle { id: u32, place: vec3f, charge: i32 }",
        "data[i].place.z += f32(data[i].charge); data[i].id += 1u;",
    );
    folder.write(
        "in.csv",
        "id,x,y,z,charge\n4000000000,0.5,0,1,-2\n7,0,0.25,3,1\n",
    );
    folder
        .run("--threads 2 --in data=in.csv --out data=out.npy")
        .succeeds();
    let rows = vec![
        4_000_000_001f64,
        0.5,
        0.0,
        -1.0,
        -2.0,
        8.0,
        0.0,
        0.25,
        4.0,
        1.0,
    ];
    assert_eq!(folder.load("out.npy"), (vec![2, 5], rows));

    folder.save("in.npy", &[1, 5], &[0.5f64, 0.0, 0.0, 0.0, 0.0]);
    folder
        .run(FILTER)
        .is_refused("invalid-binding", "0.5, which u32 cannot hold");
}

#[test]
fn a_tables_decimals_round_to_the_floats_of_a_struct() {
    let folder = over_elements(
        "Entry",
        "struct Entry { key: u32, weight: f32 }",
        "data[i].key += 1u;",
    );
    folder.write("in.csv", "key,weight\n1,0.1\n2,0.7\n");
    folder
        .run("--threads 2 --in data=in.csv --out data=out.npy")
        .succeeds();
    folder.assert_output(&[2.0, f64::from(0.1f32), 3.0, f64::from(0.7f32)]);

    folder.write("in.csv", "key,weight\n1,16777217\n2,0.5\n");
    folder
        .run("--threads 2 --in data=in.csv --out data=out.npy")
        .is_refused("invalid-binding", "16777217");
    folder.write("in.bin", [0; 16]);
    assert_eq!(folder.run("--threads 2 --in data=in.bin").status, 2);
}

#[test]
fn an_output_has_the_shape_asked_for_or_an_element_for_each_thread() {
    let folder = over_elements("vec2i", "", "if id.y == 0u { data[i] = vec2(i32(i), -1); }");
    for (options, shape) in [
        ("--threads 3", &[3, 2][..]),
        ("--threads 3,5", &[5, 3, 2]),
        ("--workgroups 2", &[8, 2]),
        ("--threads 3 --shape data=2,3", &[2, 3, 2]),
        ("--threads 3 --shape data=7,2", &[7, 2]),
    ] {
        folder
            .run(&format!("{options} --out data=out.npy"))
            .succeeds();
        let (found, values) = folder.load::<i32>("out.npy");
        assert_eq!(
            (&found[..], &values[..6]),
            (shape, &[0, -1, 1, -1, 2, -1][..]),
            "{options}"
        );
    }
    folder.run("--threads 0 --out data=out.npy").succeeds();
    assert_eq!(folder.load::<i32>("out.npy"), (vec![0, 2], vec![]));

    let fixed = Folder::with_kernel(include_str!("../../examples/histogram.wgsl"));
    fixed.save("in.npy", &[3], &[0u32, 5, u32::MAX]);
    fixed
        .run("--threads 3 --in values=in.npy --out bins=out.npy")
        .succeeds();
    let (shape, bins) = fixed.load::<u32>("out.npy");
    assert_eq!((shape, bins[0], bins[255]), (vec![256], 2, 1));
}

#[test]
fn a_shape_that_no_memory_could_hold_is_refused() {
    let folder = over_elements("vec3f", "", "data[i].x = 1.0;");
    for options in [
        "--threads 1 --shape data=4000000000,4000000000,9",
        "--threads 4000000000,4000000000,99",
    ] {
        let outcome = folder.run(&format!("{options} --out data=out.npy"));
        assert_eq!(outcome.status, 2, "{}", outcome.remarks);
    }
}

fn configurable() -> Folder {
    over_elements(
        "f32",
        "struct Params { scale: f32, origin: vec3i }
        @group(0) @binding(1) var<uniform> params: Params;
        @group(0) @binding(2) var<uniform> count: u32;
        override NEGATE = false;",
        "let x = params.scale * f32(params.origin[i % 3u]) + f32(count); data[i] = select(x, -x, NEGATE);",
    )
}

#[test]
fn settings_fill_uniforms_their_members_and_overrides() {
    let folder = configurable();
    for (settings, expected) in [
        (
            "--set params.scale=0.5 --set origin=2,-4,0x10 --set count=1",
            [2f32, -1.0, 9.0],
        ),
        (
            "--set params=1e1,1,2,3 --set count=0 --set NEGATE=true",
            [-10.0, -20.0, -30.0],
        ),
    ] {
        folder
            .run(&format!("--threads 3 --out data=out.npy {settings}"))
            .succeeds();
        folder.assert_output(&expected);
    }
}

#[test]
fn a_wrong_call_is_refused_with_what_would_be_right() {
    let folder = configurable();
    folder.save("in.npy", &[1], &[1f32]);
    let run = |options| {
        folder.run(&format!(
            "--threads 1 --set count=1 --out data=out.npy {options}"
        ))
    };
    let (binding, argument) = ("invalid-binding", "invalid-argument");
    for (options, kind, says) in [
        (
            "",
            binding,
            "`params` has no value. The kernel expects var<storage, read_write> data",
        ),
        ("--set scale=1", binding, "`params.origin` is not set"),
        (
            "--set scale=1 --set origin=1,2",
            binding,
            "takes 3 comma-separated values",
        ),
        (
            "--set params=1,2,3,4.5",
            binding,
            "4.5, which i32 cannot hold",
        ),
        ("--set params=1e99,2,3,4", binding, "which f32 cannot hold"),
        (
            "--set params=1,2,3,4 --set scale=2",
            binding,
            "`params.scale` is set twice",
        ),
        ("--set scael=1", binding, "`scael` is no override"),
        ("--set scale=big", argument, "`big` is not a number"),
        ("--set NEGATE=2", argument, "cannot hold 2"),
        ("--in dta=in.npy", binding, "`dta` is not in the kernel"),
        (
            "--in data=in.npy --in data=in.npy",
            argument,
            "has an input twice",
        ),
        ("--in data=missing.npy", "io", "missing.npy"),
        ("--out count=count.npy", binding, "never writes it"),
        (
            "--out count=out.npy",
            argument,
            "would both be saved as out.npy",
        ),
        ("--entry other", argument, "only `main`"),
        ("--twin k.cu", argument, "--allow-native"),
    ] {
        run(options).is_refused(kind, says);
    }
    folder
        .run("--out data=out.npy")
        .is_refused(argument, "--threads or --workgroups");
    assert!(!folder.path("out.npy").exists());
}

#[test]
fn an_access_out_of_bounds_exits_with_1_and_writes_no_file() {
    let folder = over_elements("u32", "", "data[i + 1u] = 7u;");
    folder.save("in.npy", &[2], &[1u32, 2]);
    each_device_id(|id| {
        let line = format!("run k.wgsl {FILTER} --device {id}");
        let Outcome { status, json, .. } = folder.json(&line);
        assert_eq!(status, 1);
        let expected = json!({
            "kind": "out-of-bounds", "kernel": "main", "file": "k.wgsl", "line": 5,
            "variable": "data", "index": 2, "length": 2, "thread": [1, 0, 0],
        });
        for (field, value) in expected.as_object().unwrap() {
            assert_eq!(&json["error"][field], value);
        }
        assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 2);

        folder
            .json(&format!("{line} --ignore-out-of-bounds"))
            .succeeds();
        folder.assert_output(&[1u32, 7]);
        std::fs::remove_file(folder.path("out.npy")).unwrap();
    });
}

#[test]
fn the_output_may_replace_the_input() {
    let folder = over_elements("i32", "", "data[i] *= -1;");
    folder.write("data.csv", "1\n2\n");
    folder
        .run("--threads 2 --in data=data.csv --out data=data.csv")
        .succeeds();
    assert_eq!(
        std::fs::read_to_string(folder.path("data.csv")).unwrap(),
        "-1\n-2\n"
    );
}

#[test]
fn a_missing_feature_is_named() {
    let folder = over_elements("f64", "", "data[i] = 1.0lf;");
    let outcome = folder.run("--threads 1 --out data=out.npy --like apple-m1");
    outcome.is_refused("missing-feature", "f64");
}

#[test]
fn the_sanitiser_names_a_race() {
    let folder = over_elements("u32", "", "data[0] = i;");
    let outcome = folder.json("run k.wgsl --threads 4 --out data=out.npy --sanitize");
    assert_eq!(
        (outcome.status, &outcome.json["error"]["kind"]),
        (1, &json!("data-race"))
    );
}

#[test]
fn a_kernel_saved_on_windows_runs_and_keeps_its_line_numbers() {
    let source = "\u{feff}// Größe\r\n@group(0) @binding(0) var<storage, read_write> data: array<u32>;\r\n\
        @compute @workgroup_size(1) fn main() {\r\n\tdata[1] = 7u;\r\n}\r\n";
    let units = || source.encode_utf16();
    for bytes in [
        source.as_bytes().to_vec(),
        units().flat_map(u16::to_le_bytes).collect(),
        units().flat_map(u16::to_be_bytes).collect(),
        encoding_rs::WINDOWS_1252
            .encode(&source[3..])
            .0
            .into_owned(),
    ] {
        let folder = Folder::with_kernel(bytes);
        folder.run("--threads 2 --out data=out.npy").succeeds();
        folder.assert_output(&[0u32, 7]);
        assert_eq!(
            folder.run("--threads 1 --out data=out.npy").json["error"]["line"],
            4
        );
    }
}
