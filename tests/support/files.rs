//! Zips and workbooks, made in memory.

use std::io::{Cursor, Write};

use zip::{ZipWriter, write::SimpleFileOptions};

pub fn zip(members: &[(&str, impl AsRef<[u8]>)]) -> Vec<u8> {
    zip_with(SimpleFileOptions::default(), members)
}

pub fn zip_with(options: SimpleFileOptions, members: &[(&str, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(*name, options).unwrap();
        zip.write_all(bytes.as_ref()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// Each sheet is rows of cells separated by `|`. A cell is text, unless it starts with `=` (a number), `@` (a date's
/// serial), `~` (a number formatted as G/標準), `?` (a boolean), `#` (an error) or `!` (a formula with no result).
pub fn workbook(sheets: &[(&str, &str)], is_1904: bool) -> Vec<u8> {
    let cell = |(column, cell): (u8, &str), row: usize| {
        let place = format!("r=\"{}{row}\"", char::from(column));
        match cell.split_at_checked(1) {
            _ if cell.is_empty() => String::new(),
            Some(("=", number)) => format!("<c {place}><v>{number}</v></c>"),
            Some(("@", serial)) => format!("<c {place} s=\"1\"><v>{serial}</v></c>"),
            Some(("~", number)) => format!("<c {place} s=\"2\"><v>{number}</v></c>"),
            Some(("?", truth)) => format!("<c {place} t=\"b\"><v>{truth}</v></c>"),
            Some(("#", _)) => format!("<c {place} t=\"e\"><v>{cell}</v></c>"),
            Some(("!", formula)) => format!("<c {place}><f>{formula}</f></c>"),
            _ => format!("<c {place} t=\"inlineStr\"><is><t>{}</t></is></c>", cell.replace('⏎', "\n")),
        }
    };
    let mut parts = Vec::new();
    let mut listed = String::new();
    let mut related = String::new();
    for (number, (name, rows)) in (1..).zip(sheets) {
        let row = |(number, row): (usize, &str)| {
            let cells: String = (b'A'..=u8::MAX).zip(row.split('|')).map(|found| cell(found, number)).collect();
            format!("<row r=\"{number}\">{cells}</row>")
        };
        let rows: String = (1..).zip(rows.lines()).map(row).collect();
        parts.push((
            format!("xl/worksheets/sheet{number}.xml"),
            format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
        ));
        listed += &format!("<sheet name=\"{name}\" sheetId=\"{number}\" r:id=\"s{number}\"/>");
        related += &relationship(&format!("s{number}"), "worksheet", &format!("worksheets/sheet{number}.xml"));
    }
    let book = relationship("b", "officeDocument", "xl/workbook.xml");
    parts.extend([
        ("_rels/.rels", format!("<Relationships>{book}</Relationships>")),
        ("xl/_rels/workbook.xml.rels", format!("<Relationships>{related}</Relationships>")),
        ("xl/workbook.xml", format!("<workbook xmlns:r=\"{RELATIONSHIPS}\"><workbookPr date1904=\"{is_1904}\"/><sheets>{listed}</sheets></workbook>")),
        ("xl/styles.xml", STYLES.into()),
    ].map(|(name, xml)| (name.to_owned(), xml)));
    zip(&parts.iter().map(|(name, xml)| (name.as_str(), xml)).collect::<Vec<_>>())
}

const STYLES: &str = r#"<styleSheet><numFmts><numFmt numFmtId="176" formatCode="G/標準"/></numFmts>
    <cellXfs><xf numFmtId="0"/><xf numFmtId="22"/><xf numFmtId="176"/></cellXfs></styleSheet>"#;
const RELATIONSHIPS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";

fn relationship(id: &str, kind: &str, target: &str) -> String {
    format!("<Relationship Id=\"{id}\" Type=\"{RELATIONSHIPS}/{kind}\" Target=\"{target}\"/>")
}
