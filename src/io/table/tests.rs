use std::time::{Duration, Instant};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;
use crate::error::ErrorKind;

fn options(words: &str) -> ReadOptions {
    let mut options = ReadOptions::default();
    for word in words.split_whitespace() {
        match word {
            "comma" => options.decimal = Some(Decimal::Comma),
            "point" => options.decimal = Some(Decimal::Point),
            _ => match word.strip_prefix("column=") {
                Some(column) => options.column = Some(column.into()),
                None => options.dtype = Some(word.parse().unwrap()),
            },
        }
    }
    options
}

/// The type, the shape and the values, with the notices.
fn shown(text: &str, words: &str) -> Result<(String, String)> {
    let mut notices = Vec::new();
    let array = read(text, &options(words), &mut notices)?;
    let values: Vec<_> = array.scalars().map(|value| value.to_string()).collect();
    Ok((
        format!("{array:?} {}", values.join(" ")),
        notices.join("\n"),
    ))
}

#[test]
fn every_spelling_of_one_table_reads_the_same() {
    let tables = [
        "1.5,-2\n300,0.25\n",
        "1.5, -2,\n300, 0.25,",
        "1.5;-2\n300;0.25\n",
        "1,5;-2\n300;0,25\n",
        "1,5\t-2\n300\t0,25\n",
        "  1,5   -2\n  300   0,25\n",
        "\"1,5\",\"-2\"\n\"300\",\"0,25\"\n",
        "1.5D0 −2\n3E+2 .25\n",
        "Run 7 of 9\n\nx,y\n1.5,-2\n,\n300,0.25\n\n",
        "# x y\n1.5 -2 # first\n% MATLAB\n// C\n300 0.25\n\x1a",
        ",x,y\n,1.5,-2\n,300,0.25\n",
        "\"time\n(s)\",y\n1.5,-2\n300,0.25\n",
    ];
    for table in tables {
        let found = shown(table, "").map(|found| found.0);
        assert_eq!(found.unwrap(), "f64 (2, 2) 1.5 -2.0 300.0 0.25", "{table}");
    }
}

#[test]
fn types_and_columns() {
    let cases = [
        ("3\n-1\n", "", "i64 (2,) 3 -1"),
        ("3 1 2\n", "u32", "u32 (3,) 3 1 2"),
        ("9007199254740993\n", "", "i64 (1,) 9007199254740993"),
        (
            "18446744073709551615\n",
            "",
            "u64 (1,) 18446744073709551615",
        ),
        ("9.007199254740993e15\n", "i64", "i64 (1,) 9007199254740993"),
        (
            "nan\n-inf\nInf\nNaN\n-0\n",
            "",
            "f64 (5,) NaN -inf inf NaN -0.0",
        ),
        (" (1.5e+00-2.0e+00j)\n", "", "c128 (1,) 1.5-2.0j"),
        ("1.5-2i,3i,4\n", "", "c128 (3,) 1.5-2.0j 0.0+3.0j 4.0+0.0j"),
        ("1.5 - 2i   3 + 1e-2i\n", "", "c128 (2,) 1.5-2.0j 3.0+0.01j"),
        ("name,mass\nFe,56\nO,16\n", "column=mass", "i64 (2,) 56 16"),
        ("name,mass\nFe,56\nO,16\n", "column=1", "i64 (2,) 56 16"),
        ("# t v\n0 5\n1 6\n", "column=V", "i64 (2,) 5 6"),
        ("12,5\n3,25\n", "comma", "f64 (2,) 12.5 3.25"),
        ("12,5\n3,25\n", "point", "i64 (2, 2) 12 5 3 25"),
        ("1.234,5;2\n", "comma", "f64 (2,) 1234.5 2.0"),
        ("1,234\t5\n", "point", "i64 (2,) 1234 5"),
        ("# nothing\n", "u32", "u32 (0,) "),
        ("# t,v\n# 1,2\n", "column=1 u32", "u32 (0,) "),
        // Cells that start with a comment sign.
        (
            "c,v\nred,5\n#ff0000,3\nblue,4\n",
            "column=v",
            "i64 (3,) 5 3 4",
        ),
        (
            "c,v\n#123456,3\nred,5\n%x,4\n",
            "column=1",
            "i64 (3,) 3 5 4",
        ),
        ("c,v\n#ff0000,3\n#00ff00,4\n", "column=v", "i64 (2,) 3 4"),
        ("#1;3\n#2;4\n", "column=1", "i64 (2,) 3 4"),
        ("c v\nred 5\n#f00 3\n# 9\n", "column=v", "i64 (2,) 5 3"),
        ("u,v\n//host/a,3\nb,4\n", "column=v", "i64 (2,) 3 4"),
        ("c,v\nred,5\n\"# of\",3\n", "column=v", "i64 (2,) 5 3"),
        ("#n,100\nc,v\nred,5\n#or, say\n", "column=1", "i64 (1,) 5"),
        ("t,v\n0,5\n#1,6\n#x,7\n", "column=v", "i64 (2,) 5 7"),
        ("%,v\n1.5,6\n", "column=%", "f64 (1,) 1.5"),
        ("#rate,1000\n1.5,2\n", "", "f64 (2,) 1.5 2.0"),
        ("a,b\ns,\n1.5,2\n", "column=b", "i64 (1,) 2"),
        // Julia, C++, Fortran and Octave.
        (
            "1.5 - 2.0im\t3.0 + 0.25im\n",
            "",
            "c128 (2,) 1.5-2.0j 3.0+0.25j",
        ),
        ("1.5 - 2.0im 3 + 1im\n", "", "c128 (2,) 1.5-2.0j 3.0+1.0j"),
        (
            "1.5f0 - 2.5f-1im,Inf32 + NaN32*im\n",
            "",
            "c128 (2,) 1.5-0.25j infNaNj",
        ),
        ("inf-2j\n", "", "c128 (1,) inf-2.0j"),
        ("(1.5,-2) (3,0.25)\n", "", "c128 (2,) 1.5-2.0j 3.0+0.25j"),
        ("(1,2),(3,4)\n", "", "c128 (2,) 1.0+2.0j 3.0+4.0j"),
        (
            "  ( 1.5D0, -2.0E0)  (3., .25)\n",
            "",
            "c128 (2,) 1.5-2.0j 3.0+0.25j",
        ),
        (
            "0.5 (1,2)\n1.5 (1.5,2)\n",
            "column=1",
            "c128 (2,) 1.0+2.0j 1.5+2.0j",
        ),
        (
            "# name: z\n# type: complex matrix\n# rows: 1\n (1,2) (3,-4)\n\n\n",
            "",
            "c128 (2,) 1.0+2.0j 3.0-4.0j",
        ),
    ];
    for (table, words, expected) in cases {
        assert_eq!(shown(table, words).unwrap().0, expected, "{table}");
    }
}

#[test]
fn doubt_and_damage_name_the_line_and_the_cause() {
    let cases = [
        ("12,5\n3,25\n", "", 1, "ambiguous"),
        ("7\t1,234\n", "", 1, "ambiguous"),
        ("1.5;2\n3;4,5\n", "", 2, "has a comma"),
        ("1 2\n3\n", "", 2, "has 1 cells"),
        ("1.5,2,3\n4,,6\n", "", 2, "empty"),
        ("1\n2\ntotal\n", "", 3, "not a number"),
        ("x\n1O\n2\n", "", 2, "`1O` is not a number"),
        ("N/A\n2\n", "", 1, "not a number"),
        ("1\n#DIV/0!\n", "", 2, "not a number"),
        ("1\n1.#INF\n", "", 2, "not a number"),
        ("1\n(2)\n", "", 2, "not a number"),
        ("1\n-1\n", "u32", 2, "does not fit in u32"),
        ("1\n2.5\n", "i32", 2, "does not fit in i32"),
        ("1e39\n", "f32", 1, "does not fit in f32"),
        ("0.5\n9007199254740993\n", "", 2, "would be rounded"),
        ("v\n3\n\"\"\n1\n", "", 3, "empty"),
        ("v\n\"\"\n1\n", "", 2, "empty"),
        ("\"\"\n1\n", "", 1, "empty"),
        ("3\n1\n\"\"\n", "", 3, "empty"),
        ("a,b\nx,\ny,3.5\n", "column=b", 2, "empty"),
        ("a,b\nx,\ny,3.5\n", "column=1", 2, "empty"),
        ("x,\ny,3.5\n", "column=1", 1, "empty"),
        ("a,b\nx\ny,3.5\n", "column=b", 2, "has 1 cells"),
        ("n a b\nx 1\ny 2 3\n", "column=2", 2, "has 2 cells"),
        ("c,v\nred,5\n#f00,\n", "column=v", 3, "empty"),
        (
            "c,v\nred,5\n% done,3\n",
            "column=v",
            3,
            "a comment or a row",
        ),
        ("#f00,3\nred,5\n", "column=1", 1, "a comment or a row"),
        ("1.5,2\n#f00,3\n", "", 2, "`#f00` is not a number"),
        ("1\n#SPILL!\n", "", 2, "not a number"),
        ("5\t1\n(1,234)\t2\n", "", 2, "complex number or a negative"),
        ("x =\n\n   1.0e+03 *\n\n 1.5\n", "", 3, "common factor"),
        ("1.0e-04   *\n1.5 2\n", "column=0", 1, "common factor"),
        (
            "# name: a\n# type: scalar\n1\n# name: b\n# type: scalar\n2\n",
            "",
            5,
            "`b` is a second",
        ),
        (
            "# name: r\n# type: double_range\n1 9 2\n",
            "",
            2,
            "not rows of numbers",
        ),
        (
            "# name: a\n# type: matrix\n# ndims: 3\n1 1 1\n5\n",
            "",
            3,
            "its shape",
        ),
        (
            "%%MatrixMarket matrix\n2 2 1\n1 1 5\n",
            "",
            1,
            "Matrix Market",
        ),
    ];
    for (table, words, line, cause) in cases {
        let error = shown(table, words).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidFile, "{table}");
        let message = error.message();
        let is_named = message.contains(&format!("line {line}:")) && message.contains(cause);
        assert!(is_named, "{table}: {message}");
    }
    let error = shown("a,b\n1,2\n", "column=c").unwrap_err();
    assert!(error.message().contains("`a`, `b`"), "{error}");
}

#[test]
fn skipped_rows_and_rounded_integers_are_announced() {
    assert!(
        shown("title\nx\n1\n", "")
            .unwrap()
            .1
            .contains("lines 1 to 2")
    );
    assert!(shown("16777217\n", "f32").unwrap().1.contains("rounded"));
    assert_eq!(shown("\n# x\n\n1\n\n", "").unwrap().1, "");
    for (table, notice) in [
        (
            "1\n%3\n#4\n2\n",
            "line 2 is skipped as a comment, as are 1 more: `%3`",
        ),
        ("#1.5,2\n3.5,4\n", "line 1 is skipped as a comment"),
        ("v\n####\n1\n", "line 2 is skipped as a comment"),
        ("1\n\n2\n", "line 2 is empty"),
        ("a,b\n,\n1.5,2\n", "line 2 is empty"),
        ("#1\n#2\n", "every line is a comment"),
    ] {
        let notices = shown(table, "").unwrap().1;
        assert!(notices.contains(notice), "{table}: {notices}");
    }
}

fn seeded() -> TestRng {
    TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32])
}

#[test]
fn what_is_written_reads_back_exactly() {
    use DType::*;
    let mut random = seeded();
    for dtype in [U8, I16, U32, I64, U64, F16, F32, F64, C64, C128] {
        for (shape, separator) in [
            (&[60][..], ','),
            (&[30, 2], ','),
            (&[9, 5], '\t'),
            (&[9, 5], ' '),
        ] {
            let mut array = Array::zeros(dtype, shape).unwrap();
            random.fill_bytes(array.bytes_mut());
            let mut text = Vec::new();
            write(&mut text, &array, separator).unwrap();
            let text = String::from_utf8(text).unwrap();
            let back = read(&text, &options(dtype.name()), &mut Vec::new()).unwrap();
            let values = |array: &Array| format!("{array:?} {:?}", Vec::from_iter(array.scalars()));
            assert_eq!(values(&back), values(&array));
        }
    }
}

/// `ISOGPU_FUZZ_SECONDS` makes it go on for that long.
#[test]
fn any_text_gives_an_array_or_a_typed_error() {
    const PIECES: [&str; 40] = [
        "1",
        "23",
        "456",
        "0",
        "1.5",
        "-",
        "+",
        "−",
        ".",
        ",",
        ",",
        ";",
        "\t",
        " ",
        " ",
        "\n",
        "\n",
        "\n",
        "\"",
        "#",
        "%",
        "e",
        "E9",
        "d",
        "i",
        "j",
        "(",
        ")",
        "nan",
        "inf",
        "∞",
        "x",
        "é",
        "\u{a0}",
        "\u{2003}",
        "\x1a",
        "#N/A",
        " + ",
        "99999999999999999999",
        "e-9223372036854775808",
    ];
    const OPTIONS: [&str; 10] = [
        "",
        "",
        "",
        "comma",
        "point",
        "u32",
        "i64 comma",
        "c64",
        "column=1",
        "column=x",
    ];
    let seconds = std::env::var("ISOGPU_FUZZ_SECONDS").map_or(0, |text| text.parse().unwrap());
    let end = Instant::now() + Duration::from_secs(seconds);
    let mut random = seeded();
    let mut below = |count: usize| random.next_u32() as usize % count;
    let (mut rounds, mut accepted) = (0u64, 0);
    while rounds < 50_000 || Instant::now() < end {
        let alphabet: Vec<_> = (0..2 + below(10)).map(|_| PIECES[below(40)]).collect();
        let text: String = (0..below(24))
            .map(|_| alphabet[below(alphabet.len())])
            .collect();
        let words = OPTIONS[below(OPTIONS.len())];
        let outcome = std::panic::catch_unwind(|| shown(&text, words).map_err(|e| e.kind()));
        match outcome.unwrap_or_else(|_| panic!("{text:?} with `{words}`")) {
            Ok(_) => accepted += 1,
            Err(kind) => assert_ne!(kind, ErrorKind::Internal, "{text:?}"),
        }
        rounds += 1;
    }
    println!("{accepted} of {rounds} tables were accepted");
    assert!(accepted > rounds / 20);
}
