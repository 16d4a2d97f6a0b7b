//! The table, JUnit and the HTML page.

use std::process::Command;

use super::{SORT, folder_with};
use crate::common::{isogpu, skip_without};
use crate::run_command::Folder;

const HOSTILE: &str =
    r#"<img src=x onerror=\"alert(1)\"></pre><script>1</script>&'\u001b[2J\u0000"#;
const AS_TEXT: &str = r#"<img src=x onerror="alert(1)"></pre><script>1</script>&'\u{1b}[2J\u{0}"#;

/// One case passes with an error that grows, and one fails with markup wherever it can have text.
fn checked() -> (Folder, String) {
    let steps = "
        steps = [{ repeat = 4, steps = [{ fft = 'x', norm = 'ortho' }, { read = 'x' }] }]
        buffers.x = { type = 'c64', shape = 256, generate = 'normal' }";
    let hostile = format!(
        "name = \"{HOSTILE}\"\nabout = \"{HOSTILE}\"
         steps = [{{ read = \"{HOSTILE}\", expect.values = [1, 3] }}]
         buffers.\"{HOSTILE}\" = {{ type = 'f32', values = [1, 2] }}"
    );
    let folder = folder_with(&[("a.toml", steps), ("b.toml", &hostile)]);
    let mut command = isogpu();
    command.args("check . --device cpu --html page.html --junit results.xml".split(' '));
    let output = command
        .current_dir(folder.path(""))
        .env("CLICOLOR_FORCE", "1")
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    (folder, String::from_utf8(output.stdout).unwrap())
}

#[test]
fn names_stay_text_in_the_terminal() {
    let (folder, table) = checked();
    assert!(
        table.contains(AS_TEXT) && !table.contains("\x1b[2J"),
        "{table}"
    );
    assert!(
        table.contains("DIFFERS 1 of 2") && table.contains("1 failed, 1 passed"),
        "{table}"
    );
    folder.write("c.toml", format!("\"{HOSTILE}\" = 1"));
    let mut command = isogpu();
    let output = command
        .arg("check")
        .arg(folder.path("c.toml"))
        .env("CLICOLOR_FORCE", "1")
        .output()
        .unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains(AS_TEXT));
}

#[test]
fn junit_is_well_formed_and_counts_failures() {
    let (folder, _) = checked();
    let script = "import sys, xml.etree.ElementTree as tree
suite = tree.parse(sys.argv[1]).find('testsuite')
print(suite.get('name'), suite.get('tests'), suite.get('failures'), [len(it) for it in suite], suite[1].get('name'))";
    let Ok(output) = Command::new("python3")
        .args(["-c", script])
        .arg(folder.path("results.xml"))
        .output()
    else {
        return skip_without("python3");
    };
    assert_eq!(
        String::from_utf8_lossy(&output.stdout).trim(),
        format!("cpu 2 1 [0, 1] {AS_TEXT}")
    );
}

#[test]
fn junit_fails_a_run_that_compared_nothing() {
    let folder = folder_with(&[("c.toml", super::DOUBLE)]);
    folder
        .call("check c.toml --device cpu --junit results.xml")
        .fails();
    let xml = std::fs::read_to_string(folder.path("results.xml")).unwrap();
    assert!(
        xml.contains("<failure message=\"nothing was compared"),
        "{xml}"
    );
}

#[test]
fn an_output_that_cannot_be_written_is_found_before_the_run() {
    let folder = folder_with(&[("c.toml", SORT)]);
    for option in ["--html", "--junit", "--save"] {
        folder
            .call(&format!("check c.toml {option} no/such/file"))
            .is_refused("io", "no/such/file");
    }
}

#[test]
fn a_browser_shows_the_page_with_its_plots_and_names_as_text() {
    let (folder, _) = checked();
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--dump-dom",
    ]);
    chromium.arg(format!(
        "--user-data-dir={}",
        folder.path("profile").display()
    ));
    let Ok(output) = chromium.arg(folder.path("page.html")).output() else {
        return skip_without("chromium");
    };
    let page = String::from_utf8(output.stdout).unwrap();
    let as_text = AS_TEXT
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    for wanted in [
        &*as_text,
        "id=\"matrix\"",
        "id=\"machines\"",
        "Where the error lies",
        "How it grows",
    ] {
        assert!(page.contains(wanted), "no `{wanted}` in {page}");
    }
    assert_eq!(page.matches("<svg").count(), 3);
    // An attribute's value may hold `<` as it is, and shows nothing.
    let body = String::from_iter(
        page.split("aria-label=\"")
            .map(|it| it.split_once('"').unwrap().1),
    );
    for unwanted in ["<img", "<script", "<link", "http:", "https:", "NaN"] {
        assert!(!body.contains(unwanted), "`{unwanted}` in {page}");
    }
}
