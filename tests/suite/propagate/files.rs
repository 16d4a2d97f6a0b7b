//! Configuration files and MATLAB files, good and bad.

use std::io::Write;
use std::path::Path;

use isogpu::ErrorKind;
use isogpu::propagate::Propagation;
use npyz::WriterBuilder;
use tempfile::TempDir;

use super::*;

pub const CONFIG: &str = "field = 'field.npy'\nbetas = 'betas.npy'\ncoupling = 'coupling.npy'\n\
    wavelength = 1550e-9\ndt = 0.02\nlength = 0.03\nsteps = 4\nraman_fraction = 0.18\nself_steepening = true\n";

/// What [`CONFIG`] describes in a [`folder`]. Its tensor tells every order of the axes apart.
pub fn problem() -> Problem {
    noisy(2, 48, 4, lopsided)
}

pub fn write_npy<T: npyz::AutoSerialize + Copy>(path: &Path, shape: &[u64], values: &[T]) {
    let file = std::fs::File::create(path).unwrap();
    let options = npyz::WriteOptions::new().default_dtype().shape(shape);
    let mut writer = options.writer(file).begin_nd().unwrap();
    writer.extend(values.iter().copied()).unwrap();
    writer.finish().unwrap();
}

pub fn folder() -> TempDir {
    let (folder, problem) = (TempDir::new().unwrap(), problem());
    let betas: Vec<f64> = problem.betas.iter().map(|beta| beta.re).collect();
    write_npy(&folder.path().join("field.npy"), &[2, 48], &problem.field);
    write_npy(&folder.path().join("betas.npy"), &[4, 2], &betas);
    write_npy(
        &folder.path().join("coupling.npy"),
        &[2; 4],
        &problem.coupling,
    );
    folder
}

/// [`CONFIG`], with these lines in place of those that have the same keys.
pub fn config_with(lines: &str) -> String {
    let key = |line: &str| line.split(' ').next().map(str::to_owned);
    let kept = CONFIG
        .lines()
        .filter(|old| lines.lines().all(|new| key(new) != key(old)));
    kept.chain(lines.lines()).collect::<Vec<_>>().join("\n")
}

fn load(folder: &TempDir, contents: impl AsRef<[u8]>) -> isogpu::Result<Propagation> {
    std::fs::write(folder.path().join("fibre.toml"), contents).unwrap();
    Propagation::load(folder.path().join("fibre.toml"))
}

fn solve(folder: &TempDir, contents: impl AsRef<[u8]>) -> Vec<C> {
    let outcome = load(folder, contents)
        .unwrap()
        .run(&Device::open("cpu").unwrap());
    outcome.unwrap().field().plane(0).unwrap()
}

#[test]
fn a_configuration_is_read_however_it_was_saved() {
    let (folder, right) = (folder(), problem().solve(Method::Rk4ip));
    let windows = format!("\u{feff}# 50 µm\n{CONFIG}").replace('\n', "\r\n");
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for contents in [
        CONFIG.as_bytes(),
        windows.as_bytes(),
        &utf16,
        config_with("steps = 4e0\nversion = 1").as_bytes(),
    ] {
        assert_close(&solve(&folder, contents), &right, 1e-12);
    }
}

#[test]
fn arrays_can_be_written_in_place() {
    let inline = config_with(
        "field = { shape = 'gaussian', width = 0.1, peak_power = [4, 1], points = 48, precision = 'f64' }\n\
         betas = [[0, 1], [0, 0.5], [-0.02, -0.01]]\n\
         coupling = { symmetric = true, terms = [[0, 0, 0, 0, 2e13], [0, 1, 0, 1, 1e13]] }",
    );
    let pulse = |peak: f64| {
        (-24..24).map(move |at| C::from(peak * (-(f64::from(at) * 0.2).powi(2) / 2.0).exp()))
    };
    let same = Problem {
        field: pulse(2.0).chain(pulse(1.0)).collect(),
        betas: [0.0, 1.0, 0.0, 0.5, -0.02, -0.01].map(C::from).to_vec(),
        coupling: tensor(2, |index| {
            [2e13, 0.0, 1e13, 0.0, 0.0][index.iter().sum::<usize>()] / UNIT_COUPLING
        }),
        ..problem()
    };
    assert_close(&solve(&folder(), inline), &same.solve(Method::Rk4ip), 1e-12);
}

#[test]
fn a_mistake_names_its_file_and_key() {
    let folder = folder();
    let path = |name| folder.path().join(name);
    write_npy(&path("wide.npy"), &[2, 3], &[0.0; 6]);
    write_npy(&path("nan.npy"), &[2, 2], &[0.0, 0.0, f64::NAN, 0.0]);
    write_npy(&path("tall.npy"), &[48, 2], &problem().field);
    write_npy(&path("complex.npy"), &[2; 4], &[C::I; 16]);
    for (lines, key, words) in [
        ("stpes = 3", "stpes", "is not a key"),
        ("version = 2", "version", "reads version 1"),
        ("steps = 0", "steps", "from 1 to"),
        ("steps = -3", "steps", "whole number"),
        ("steps = 2.5", "steps", "whole number"),
        ("steps = 1e300", "steps", "from 1 to"),
        ("steps = 'many'", "steps", "is wrong"),
        ("saves = 0", "saves", "from 1 to"),
        ("planes = 0", "planes", "from 1 to"),
        ("dt = nan", "dt", "finite"),
        ("length = inf", "length", "finite"),
        ("tolerance = 0", "tolerance", "above 0"),
        ("wavelength = 1550", "wavelength", "1550e-9"),
        ("raman_fraction = 18", "raman_fraction", "from 0 to 1"),
        ("method = 'euler'", "method", "`rk4ip` or `mpa`"),
        ("field = 'absent.npy'", "field", "absent.npy"),
        (
            "field = 'tall.npy'",
            "field",
            "tall.npy: `field` has the shape (48, 2)",
        ),
        (
            "field = 'nan.npy'",
            "field",
            "nan.npy: `field` has a value that is not finite, at index (1, 0)",
        ),
        ("field = { shape = 'sech', widht = 1 }", "field", "widht"),
        (
            "betas = 'wide.npy'",
            "betas",
            "wide.npy: `betas` has the shape (2, 3), and must be (orders, 2)",
        ),
        ("betas = 'nan.npy'", "betas", "not finite"),
        ("betas = [[0, 0], [0]]", "betas", "1 of order 1"),
        ("betas = [[0, 0], [0, 0], [1e308, 0]]", "betas", "overflows"),
        ("coupling = 'wide.npy'", "coupling", "must be (2, 2, 2, 2)"),
        ("coupling = 'complex.npy'", "coupling", "must be real"),
        ("coupling = { gamma = 1 }", "coupling", "one mode"),
        (
            "coupling = { terms = [[0, 0, 0, 2, 1]] }",
            "coupling.terms",
            "0 to 1",
        ),
        (
            "coupling = { terms = [[0, 0, 0, 1, 1], [1, 0, 0, 0, 1]], symmetric = true }",
            "coupling.terms",
            "twice",
        ),
    ] {
        let error = load(&folder, config_with(lines)).unwrap_err();
        assert_eq!(error.text("key"), Some(key), "{error}");
        for part in ["fibre.toml", &format!("`{key}`"), words] {
            assert!(error.message().contains(part), "{lines}: {error}");
        }
    }
    for key in [
        "field",
        "betas",
        "coupling",
        "wavelength",
        "dt",
        "length",
        "steps",
    ] {
        let error = load(&folder, config_with(key).trim_end_matches(key)).unwrap_err();
        assert!(
            error
                .message()
                .ends_with(&format!("fibre.toml: `{key}` is missing")),
            "{error}"
        );
    }
    let error = load(&folder, config_with(r#"field = "C:\Users\me\field.npy""#)).unwrap_err();
    assert!(
        error.message().contains("line 9") && error.message().contains("single quotes"),
        "{error}"
    );
}

/// A variable of a MATLAB level-5 file. `data` is column-major, and stored as the type `stored`.
fn variable(name: &str, class: u32, shape: &[u32], stored: u32, data: &[u8]) -> Vec<u8> {
    let parts = [
        element(6, bytemuck::bytes_of(&[class, 0])),
        element(5, bytemuck::cast_slice(shape)),
        element(1, name.as_bytes()),
        element(stored, data),
    ];
    element(14, &parts.concat())
}

fn element(kind: u32, data: &[u8]) -> Vec<u8> {
    let mut bytes = match data.len() as u32 {
        len @ 1..=4 => [bytemuck::bytes_of(&(len << 16 | kind)), data].concat(),
        len => [bytemuck::bytes_of(&[kind, len]), data].concat(),
    };
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    bytes
}

fn mat_file(variables: &[Vec<u8>], is_compressed: bool) -> Vec<u8> {
    let mut file = format!("{:124}\0\x01IM", "MATLAB 5.0 MAT-file").into_bytes();
    for variable in variables {
        let mut packed = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(variable).unwrap();
        let packed = packed.finish().unwrap();
        let tagged = [bytemuck::bytes_of(&[15, packed.len() as u32]), &packed].concat();
        file.extend(if is_compressed { &tagged } else { variable });
    }
    file
}

fn fibre_variables() -> Vec<Vec<u8>> {
    let problem = problem();
    let beta = |at: usize| problem.betas[at % 4 * 2 + at / 4].re * [1e-3, 1.0, 1e3, 1e6][at % 4];
    let element = |at: u8| problem.coupling[usize::from(at.reverse_bits() >> 4)] as f32;
    vec![
        variable("note", 4, &[1, 2], 16, b"hi"),
        // The class of a `string` or a `table`.
        variable("object", 17, &[1, 1], 2, &[0]),
        variable(
            "betas",
            6,
            &[4, 2],
            9,
            bytemuck::cast_slice(&(0..8).map(beta).collect::<Vec<_>>()),
        ),
        variable(
            "SR",
            7,
            &[2; 4],
            7,
            bytemuck::cast_slice(&(0..16).map(element).collect::<Vec<_>>()),
        ),
    ]
}

#[test]
fn matlab_files_have_their_own_units_and_order() {
    let folder = folder();
    for is_compressed in [false, true] {
        std::fs::write(
            folder.path().join("fibre.MAT"),
            mat_file(&fibre_variables(), is_compressed),
        )
        .unwrap();
        let found = solve(
            &folder,
            config_with("betas = 'fibre.MAT'\ncoupling = 'fibre.MAT'"),
        );
        assert_close(&found, &problem().solve(Method::Rk4ip), 1e-8);
    }
}

#[test]
fn matlab_stores_whole_numbers_in_a_narrower_type() {
    let folder = folder();
    let right = solve(
        &folder,
        config_with("betas = [[0, 0], [0, 0], [-0.023, 0.005]]"),
    );
    let whole = [0i8, 0, -23, 0, 0, 5];
    for (stored, data) in [
        (5, bytemuck::bytes_of(&whole.map(i32::from))),
        (3, bytemuck::bytes_of(&whole.map(i16::from))),
    ] {
        let file = mat_file(&[variable("betas", 6, &[3, 2], stored, data)], true);
        std::fs::write(folder.path().join("whole.mat"), file).unwrap();
        assert_close(
            &solve(&folder, config_with("betas = 'whole.mat'")),
            &right,
            1e-12,
        );
    }
}

#[test]
fn a_matlab_file_that_cannot_be_read_says_why() {
    let folder = folder();
    let refusal = |file: &[u8]| {
        std::fs::write(folder.path().join("bad.mat"), file).unwrap();
        load(&folder, config_with("coupling = 'bad.mat'")).err()
    };
    let hdf5 = format!("{:124}\0\x02IM", "MATLAB 7.3 MAT-file").into_bytes();
    for (file, kind, words) in [
        (hdf5, ErrorKind::Unsupported, "save('SR.mat', 'SR', '-v7')"),
        (
            b"1 2 3".to_vec(),
            ErrorKind::InvalidFile,
            "not a MATLAB level-5 file",
        ),
        (
            mat_file(&fibre_variables()[..3], true),
            ErrorKind::InvalidFile,
            "no variable `SR`, but `note`",
        ),
        (
            mat_file(&[variable("SR", 4, &[1, 2], 16, b"hi")], false),
            ErrorKind::InvalidFile,
            "not a full numeric array",
        ),
        (
            mat_file(&[variable("SR", 7, &[1 << 16; 4], 7, &[])], true),
            ErrorKind::InvalidFile,
            "limit",
        ),
    ] {
        let error = refusal(&file).unwrap();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(
            error.message().contains("bad.mat") && error.message().contains(words),
            "{error}"
        );
    }

    let packed = mat_file(&fibre_variables()[3..], true);
    assert!((0..packed.len()).all(|len| refusal(&packed[..len]).is_some()));
    // A changed byte may leave a valid file, but never makes the reader panic.
    for file in [packed, mat_file(&fibre_variables()[3..], false)] {
        for (at, change) in (124..file.len()).flat_map(|at| [(at, 0x01), (at, 0xFF)]) {
            let mut changed = file.clone();
            changed[at] ^= change;
            refusal(&changed);
        }
    }
}

#[test]
fn the_examples_need_no_other_file() {
    for example in [
        include_str!("../../../examples/soliton.toml"),
        include_str!("../../../examples/supercontinuum.toml"),
        include_str!("../../../examples/multimode.toml"),
    ] {
        let job = Propagation::from_toml(example, "no such folder").unwrap();
        assert!(job.notices().is_empty(), "{:?}", job.notices());
    }
}
