//! Examples and descriptions in an Excel workbook.

use std::fs::File;
use std::io::Write;

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::store::known;
use crate::{Sandbox, fails};

/// Each sheet is a name, and rows whose cells stand between commas.
fn save(sandbox: &Sandbox, sheets: &[(&str, &str)]) {
    let mut archive = ZipWriter::new(File::create(sandbox.path("book.xlsx")).unwrap());
    let mut add = |name: &str, contents: String| {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        archive.write_all(contents.as_bytes()).unwrap();
    };
    let kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let mut listed = String::new();
    let mut links = String::new();
    for (number, (name, rows)) in sheets.iter().enumerate() {
        listed += &format!(r#"<sheet name="{name}" sheetId="{number}" r:id="s{number}"/>"#);
        links += &format!(
            r#"<Relationship Id="s{number}" Type="{kinds}/worksheet" Target="worksheets/{number}.xml"/>"#
        );
        let row = |(row, line): (usize, &str)| {
            let cell = |(column, text): (char, &str)| match text.parse::<f64>() {
                Ok(_) => format!(r#"<c r="{column}{row}"><v>{text}</v></c>"#),
                Err(_) => format!(r#"<c r="{column}{row}" t="inlineStr"><is><t>{text}</t></is></c>"#),
            };
            format!(r#"<row r="{row}">{}</row>"#, ('B'..).zip(line.split(',')).map(cell).collect::<String>())
        };
        let rows: String = (1..).zip(rows.lines()).map(row).collect();
        add(
            &format!("xl/worksheets/{number}.xml"),
            format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
        );
    }
    add("xl/workbook.xml", format!(r#"<workbook xmlns:r="{kinds}"><sheets>{listed}</sheets></workbook>"#));
    add("xl/_rels/workbook.xml.rels", format!("<Relationships>{links}</Relationships>"));
    let main = format!(r#"<Relationship Id="w" Type="{kinds}/officeDocument" Target="xl/workbook.xml"/>"#);
    add("_rels/.rels", format!("<Relationships>{main}</Relationships>"));
    archive.finish().unwrap();
}

const LEARN: &str = "learn store book.xlsx --model model --no-train";
const TABLE: &str =
    "My examples\n\nText,Head,Tail,Tail start,Label\nlima or lima for ada,ada,lima,8,1\n\na b,a,b,,1.0";

#[test]
fn the_sheet_with_a_table_is_read() {
    let sandbox = Sandbox::new();
    save(&sandbox, &[("Notes", "read me"), ("Examples", TABLE), ("Terms", "label,description\n1,the first")]);
    sandbox.run(&format!("{LEARN} --relations book.xlsx"));
    assert_eq!(known(&sandbox), [("1".into(), 2)]);
    assert_eq!(sandbox.json("relations store --json")[0]["relations"][0]["description"], "the first");
    let answer = sandbox.json("predict store book.xlsx").remove(0);
    assert_eq!((answer["line"].as_u64(), answer["offsets"][1][0].as_u64()), (Some(4), Some(8)));
}

#[test]
fn a_fault_names_its_row_or_its_sheets() {
    let sandbox = Sandbox::new();
    for (sheets, expected) in [
        (
            &[("A", &format!("{TABLE}\na b,a,c,,1")[..])][..],
            r#"book.xlsx:7: the entity "c" is not in the text"#,
        ),
        (&[("Train", TABLE), ("Test", TABLE)], r#"the sheets "Train" and "Test" both have such a table"#),
        (&[("A", "from,to")], "expected a header with text, head and tail, but found"),
    ] {
        save(&sandbox, sheets);
        fails(&mut sandbox.command(LEARN), expected);
    }
    sandbox.write("book.xlsx", "text,head,tail");
    fails(&mut sandbox.command(LEARN), "this cannot be read as a workbook");
}

#[test]
fn a_sheet_of_instructions_is_no_second_table() {
    let sandbox = Sandbox::new();
    let table = "text,head,tail,relation\nAda met Omar,Ada,Omar,met";
    save(&sandbox, &[("Readme", "text,the whole sentence\nhead,who acts"), ("Examples", table)]);
    sandbox.run("learn store book.xlsx --model model --no-train");
    assert_eq!(known(&sandbox).len(), 1);
}
