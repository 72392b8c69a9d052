//! Text files, as C, Fortran and spreadsheets write them.

use itertools::Itertools;

use super::{IMPORT, PATH, angles, imported};
use crate::project::Project;

/// The angles in rows of `width`, with `separator` between them and `end` after each row.
fn table(width: usize, separator: &str, end: &str, spell: impl Fn(f32) -> String) -> String {
    angles().map(spell).collect_vec().chunks(width).map(|row| row.join(separator) + end).collect()
}

fn plain(width: usize, separator: &str, end: &str) -> String {
    table(width, separator, end, |angle| angle.to_string())
}

#[test]
fn every_dialect_gives_the_same_angles() {
    let utf16 = |text: String| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect_vec();
    let mut files = vec![utf16(plain(4, "\t", "\r\n")), [b"# caf\xe9\n", plain(4, " ", "\n").as_bytes()].concat()];
    let texts = [
        plain(4, " ", " \n"),
        plain(16, ",", ",\n"),
        plain(4, ", ", ", \n\n"),
        plain(16, "\t", "\t\r\n"),
        plain(4, ",", "\r"),
        plain(16, " ", "\n").trim_end().to_owned(),
        format!("\u{feff}{};;;\r\n", plain(4, ";", ";;\r\n")),
        format!("# L = 4, T = 1,5\n\n  # more\n{}# end", plain(4, " ", " # a row\n")),
        table(4, ",", "\n", |angle| format!("\"{angle}\"")),
        table(4, "", "\n", |angle| format!("{angle:+20.9e}").replace("e-", "D-0").replace('e', "D+0")),
    ];
    files.extend(texts.map(String::into_bytes));
    let project = Project::new(IMPORT);
    for file in files {
        project.write(PATH, &file);
        assert_eq!(
            imported(&project, ""),
            (vec![2, 3, 4, 4], angles().collect()),
            "{}",
            String::from_utf8_lossy(&file)
        );
    }
    project.write(PATH, plain(1, "", "\n"));
    assert_eq!(imported(&project, "--set s.size=4"), (vec![2, 3, 4, 4], angles().collect()));
}

#[test]
fn what_is_not_a_table_of_lattices_is_named_with_its_line() {
    let rows = plain(4, ",", "\r\n");
    let cases = [
        (format!("# fine\nXY model\n{rows}"), "line 2 is not a row of numbers: `XY model`"),
        (format!("L = 4\n{rows}"), "line 1 holds `L`"),
        (format!("4 6\n{rows}"), "line 2 has 4 values, but line 1 has 2"),
        (format!("0,1,2,3\n{rows}"), "line 1 numbers the columns"),
        (format!("{rows}\r\n0.5,0.5"), "line 26 has 2 values, but line 1 has 4"),
        (format!("{rows}0.5,,0.5,0.5"), "line 25 has an empty cell"),
        (format!("{rows}0.5,nan,0.5,0.5"), "line 25 holds `nan`"),
        (format!("{rows}0.5,*******,0.5,0.5"), "line 25 holds `*******`"),
        (format!("{rows}#DIV/0!,0.5,0.5,0.5"), "line 25 holds `#DIV/0!`"),
        (format!("{rows}0.5,0.5,0.5,-1.#IND00"), "line 25 holds `-1.#IND00`"),
        (plain(4, ";", "\n").replace('.', ","), "line 1 has a decimal comma in `-2,63`"),
        (plain(4, " ", "\n").replace('.', ","), "line 1 has a decimal comma in `-2,63`"),
        (plain(4, "\t", "\n").replace('.', ","), "line 1 has a decimal comma in `-2,63`"),
        (table(4, ",", "\n", |angle| format!("\"{angle}\"").replace('.', ",")), "line 1 has a decimal comma"),
        (format!("{rows}0.5,0.5,0.5,0.5"), "25 rows and 4 columns"),
        (plain(1, "", "\n"), "with `size`"),
        (plain(16, " ", "\n").repeat(16), "set `size` to 16 or 4"),
        ("# nothing\n".to_owned(), "no numbers"),
    ];
    let project = Project::new(IMPORT);
    for (text, words) in cases {
        project.write(PATH, text);
        project.xyexp("run e.yaml").exits(2).says(&[words]);
    }
    project.write(PATH, table(4, " ", "\n", |angle| (angle + 3.0).floor().to_string()));
    project.xyexp("run e.yaml").exits(1).says(&["whole numbers"]);
}

#[test]
fn only_the_job_reads_a_large_file_to_its_end() {
    let (project, large) = (Project::new(IMPORT), plain(4, " ", "\n").repeat(10_000));
    project.write(PATH, &large);
    let (shape, values) = imported(&project, "");
    assert!(shape == [2, 30_000, 4, 4] && values.into_iter().eq(angles().cycle().take(960_000)));
    project.write(PATH, large + "0.5 0.5\n");
    project.xyexp("plan e.yaml").exits(0);
    project.xyexp("run e.yaml").exits(1).says(&["line 240001 has 2 values"]);
}
