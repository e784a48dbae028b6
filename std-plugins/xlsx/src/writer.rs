//! The writer. Text is always stored as text, so none of it is ever taken for a formula.

use std::io::Write;

use batchbox_formats::{MAX_COLUMNS, chosen, wrong};
use batchbox_sdk::plugin::{Plugin, Writer};
use batchbox_sdk::{Chunk, Column, Error, Failure, Output, Result, Value, append, settings};
use zip::write::{SimpleFileOptions, StreamWriter};
use zip::{CompressionMethod, ZipWriter};

const MAX_ROWS: u32 = 1 << 20;
const MAX_TEXT: usize = 32_767;

/// A spreadsheet counts days from 1899-12-30, but has them right only from March 1900.
const EPOCH: i64 = 25_569;
const FIRST_DAY: i64 = 61;
const DAY: i64 = 86_400_000_000;

/// The styles that follow the plain one. After them come those of decimals, by their scale from 1.
const HEADER: usize = 1;
const DATE: usize = 2;
const TIMESTAMP: usize = 3;
const TEXT: usize = 4;
const WHOLE: usize = 5;
const MAX_SCALE: usize = 15;

const MAIN: &str = "http://schemas.openxmlformats.org/spreadsheetml/2006/main";
const OFFICE: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
const PACKAGE: &str = "http://schemas.openxmlformats.org/package/2006";

#[settings]
#[derive(Default)]
#[serde(default)]
pub struct Settings {
    /// The name of the sheet.
    #[schemars(regex(pattern = r"^[^\\/?*:\[\]'\x00-\x1f]{1,31}$"))]
    sheet: Option<String>,
    /// The fields to write, in order. By default, all.
    columns: Vec<String>,
}

pub struct XlsxWriter {
    settings: Settings,
    /// Once the sheet has begun.
    zip: Option<ZipWriter<StreamWriter<Box<dyn Write>>>>,
    rows: u32,
}

impl Plugin for XlsxWriter {
    type Settings = Settings;
    type State = ();
    const NEEDS: &'static [&'static str] = &["output", "all-items"];

    fn open(settings: Settings, _: Option<()>) -> Result<Self> {
        Ok(Self { settings, zip: None, rows: 1 })
    }
}

impl Writer for XlsxWriter {
    fn write(&mut self, items: Chunk) -> Result<Vec<Failure>> {
        let columns = chosen(&items, &self.settings.columns)?;
        if columns.len() > MAX_COLUMNS || items.len > MAX_ROWS - self.rows {
            return Err(wrong(format!(
                "a sheet has at most {MAX_ROWS} rows and {MAX_COLUMNS} columns; split the items with {{key}}"
            )));
        } else if !Output::is_granted() {
            let is_long = |column: &&&Column, row| match column.get(row) {
                Value::Text(text) | Value::Json(text) => {
                    text.len() > MAX_TEXT && text.encode_utf16().count() > MAX_TEXT
                }
                _ => false,
            };
            let error = |column: &&Column| {
                Error::new("data.value", format!("a cell holds {MAX_TEXT} characters at most")).in_field(&column.name)
            };
            return Ok((0..items.len)
                .filter_map(|item| {
                    Some(Failure {
                        item,
                        error: columns.iter().find(|column| is_long(column, item as usize)).map(error)?,
                    })
                })
                .collect());
        }
        let mut xml = Vec::new();
        for row in 0..items.len as usize {
            append(&mut xml, b"<row>");
            columns.iter().for_each(|column| cell(column.get(row), &mut xml));
            append(&mut xml, b"</row>");
        }
        self.rows += items.len;
        self.sheet(&columns)?.write_all(&xml)?;
        Ok(Vec::new())
    }

    fn finish(&mut self) -> Result<()> {
        self.sheet(&[])?.write_all(b"</sheetData></worksheet>")?;
        Ok(self.zip.take().map(ZipWriter::finish).transpose()?.map_or(Ok(()), |mut file| file.flush())?)
    }
}

impl XlsxWriter {
    /// At first it writes all that comes before the items, with columns as wide as those at hand need.
    fn sheet(&mut self, columns: &[&Column]) -> Result<&mut impl Write> {
        if let Some(zip) = self.zip.take() {
            return Ok(self.zip.insert(zip));
        }
        let mut zip = ZipWriter::new_stream(Box::new(Output::writer()) as Box<dyn Write>);
        let options =
            SimpleFileOptions::default().compression_method(CompressionMethod::Deflated).compression_level(Some(1));
        let mut head = format!(
            r#"<worksheet xmlns="{MAIN}"><sheetViews><sheetView workbookViewId="0"><pane ySplit="1" topLeftCell="A2" state="frozen"/></sheetView></sheetViews>"#
        );
        let width = |(number, column): (usize, &&Column)| {
            let lengths = (0..column.len().min(100)).map(|row| column.get(row).to_string().chars().count());
            let width = lengths.fold(column.name.chars().count(), usize::max).clamp(8, 60) + 2;
            format!(r#"<col min="{number}" max="{number}" width="{width}" customWidth="1"/>"#)
        };
        if !columns.is_empty() {
            head += &format!("<cols>{}</cols>", (1..).zip(columns).map(width).collect::<String>());
        }
        let mut head = (head + "<sheetData><row>").into_bytes();
        columns.iter().for_each(|column| text(&column.name, HEADER, &mut head));
        head.extend(b"</row>");
        let parts =
            parts(self.settings.sheet.as_deref().unwrap_or("Sheet1")).map(|(name, xml)| (name, xml.into_bytes()));
        for (name, xml) in parts.into_iter().chain([("xl/worksheets/sheet1.xml", head)]) {
            zip.start_file(name, options)?;
            zip.write_all(br#"<?xml version="1.0" encoding="UTF-8" standalone="yes"?>"#)
                .and_then(|()| zip.write_all(&xml))?;
        }
        Ok(self.zip.insert(zip))
    }
}

/// All of the workbook but its sheet.
fn parts(sheet: &str) -> [(&'static str, String); 5] {
    let part = |name: &str, ty: &str| {
        format!(
            r#"<Override PartName="/xl/{name}.xml" ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.{ty}+xml"/>"#
        )
    };
    let types =
        [part("workbook", "sheet.main"), part("styles", "styles"), part("worksheets/sheet1", "worksheet")].concat();
    let links = |links: &[(&str, &str)]| {
        let links: String = links
            .iter()
            .map(|(ty, to)| format!(r#"<Relationship Id="{ty}" Type="{OFFICE}/{ty}" Target="{to}"/>"#))
            .collect();
        format!(r#"<Relationships xmlns="{PACKAGE}/relationships">{links}</Relationships>"#)
    };
    let formats = ["General", "@", "yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "@", "0"].map(str::to_owned).into_iter();
    let formats = formats.chain((1..=MAX_SCALE).map(|scale| format!("0.{}", "0".repeat(scale))));
    let (codes, styles): (String, String) = formats
        .enumerate()
        .map(|(style, code)| {
            let (id, font) = (if style == 0 { 0 } else { 164 + style }, u8::from(style == HEADER));
            let look = format!(r#"numFmtId="{id}" fontId="{font}" fillId="0" borderId="0" xfId="0""#);
            let format = format!(r#"<numFmt numFmtId="{}" formatCode="{code}"/>"#, 164 + style);
            (format, format!(r#"<xf {look} applyNumberFormat="1" applyFont="1"/>"#))
        })
        .unzip();
    let styles = format!(
        r#"<styleSheet xmlns="{MAIN}"><numFmts>{codes}</numFmts>
        <fonts><font><sz val="11"/><name val="Calibri"/></font><font><b/><sz val="11"/><name val="Calibri"/></font></fonts>
        <fills><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>
        <borders><border/></borders><cellStyleXfs><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>
        <cellXfs>{styles}</cellXfs><cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>"#
    );
    let sheet = sheet.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
    let rels = r#"<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>"#;
    [
        ("[Content_Types].xml", format!(r#"<Types xmlns="{PACKAGE}/content-types">{rels}{types}</Types>"#)),
        ("_rels/.rels", links(&[("officeDocument", "xl/workbook.xml")])),
        (
            "xl/workbook.xml",
            format!(
                r#"<workbook xmlns="{MAIN}" xmlns:r="{OFFICE}"><sheets><sheet name="{sheet}" sheetId="1" r:id="worksheet"/></sheets></workbook>"#
            ),
        ),
        ("xl/_rels/workbook.xml.rels", links(&[("worksheet", "worksheets/sheet1.xml"), ("styles", "styles.xml")])),
        ("xl/styles.xml", styles),
    ]
}

/// What a number cell could not hold exactly is written as text.
fn cell(value: Value<'_>, out: &mut Vec<u8>) {
    const EXACT: u128 = 10_u128.pow(15);
    let (style, number) = match value {
        Value::Null => return append(out, b"<c/>"),
        Value::Bool(value) => {
            return append(out, if value { br#"<c t="b"><v>1</v></c>"# } else { br#"<c t="b"><v>0</v></c>"# });
        }
        Value::Text(value) | Value::Json(value) => return text(value, TEXT, out),
        Value::Int(int) if u128::from(int.unsigned_abs()) < EXACT => (WHOLE, value),
        Value::Decimal(decimal)
            if decimal.units().unsigned_abs() < EXACT && usize::from(decimal.scale()) <= MAX_SCALE =>
        {
            (WHOLE + usize::from(decimal.scale()), value)
        }
        Value::Float(float) if float.is_finite() => (0, value),
        Value::Date(date) if i64::from(date.days()) + EPOCH >= FIRST_DAY => {
            (DATE, Value::Int(i64::from(date.days()) + EPOCH))
        }
        Value::Timestamp(time) if time.micros() % 1000 == 0 && time.micros() >= (FIRST_DAY - EPOCH) * DAY => {
            (TIMESTAMP, Value::Float((time.micros() + EPOCH * DAY) as f64 / DAY as f64))
        }
        _ => return text(&value.to_string(), TEXT, out),
    };
    append(out, br#"<c s=""#);
    Value::Int(style as i64).print(out);
    append(out, br#""><v>"#);
    number.print(out);
    append(out, b"</v></c>");
}

fn text(text: &str, style: usize, out: &mut Vec<u8>) {
    append(out, br#"<c t="inlineStr" s=""#);
    Value::Int(style as i64).print(out);
    append(out, if text.trim().len() < text.len() { br#""><is><t xml:space="preserve">"# } else { br#""><is><t>"# });
    for (at, c) in text.char_indices() {
        match c {
            '<' => append(out, b"&lt;"),
            '>' => append(out, b"&gt;"),
            '&' => append(out, b"&amp;"),
            '\t' | '\n' => out.push(c as u8),
            // The format's own escape, which text that looks like one needs too.
            '_' if text[at..].starts_with("_x") && text.as_bytes().get(at + 6) == Some(&b'_') => {
                append(out, b"_x005F_")
            }
            ..' ' | '\u{fffe}' | '\u{ffff}' => out.extend(format!("_x{:04X}_", u32::from(c)).as_bytes()),
            _ => append(out, &text.as_bytes()[at..at + c.len_utf8()]),
        }
    }
    append(out, b"</t></is></c>");
}
