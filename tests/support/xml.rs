//! Reads exports and archives with a strict parser, as their users' programs would.

use flate2::read::MultiGzDecoder;
use quick_xml::events::Event;
use std::io::Read;
use std::path::Path;

/// Reads a file, decompressing it if its name ends in `.gz` or `.zip`.
#[track_caller]
pub fn read_decompressed(path: &Path) -> String {
    let file = std::fs::File::open(path).unwrap();
    let mut text = String::new();
    match path.extension().and_then(|suffix| suffix.to_str()) {
        Some("gz") => MultiGzDecoder::new(file).read_to_string(&mut text),
        Some("zip") => zip::ZipArchive::new(file).unwrap().by_index(0).unwrap().read_to_string(&mut text),
        _ => (&file).read_to_string(&mut text),
    }
    .unwrap();
    text
}

/// The name and the text of each child of a record.
pub struct Record(pub Vec<(String, String)>);

impl Record {
    pub fn names(&self) -> String {
        self.0.iter().map(|field| field.0.as_str()).collect::<Vec<_>>().join(" ")
    }

    /// Returns a field's text, or an empty string if the record has no such field.
    pub fn get(&self, name: &str) -> &str {
        self.0.iter().find(|field| field.0 == name).map_or("", |field| &field.1)
    }
}

/// Returns the children of the root element. Panics unless the file is well-formed.
#[track_caller]
pub fn records(path: &Path) -> Vec<Record> {
    let text = read_decompressed(path);
    let mut records = Vec::new();
    let mut depth = 0;
    let mut reader = quick_xml::Reader::from_str(&text);
    reader.config_mut().expand_empty_elements = true;
    loop {
        let piece = match reader.read_event().unwrap() {
            Event::Start(tag) => {
                depth += 1;
                match depth {
                    2 => records.push(Record(Vec::new())),
                    3 => records.last_mut().unwrap().0.push((tag.name().as_ref().into(), String::new())),
                    _ => {}
                }
                continue;
            }
            Event::End(_) => {
                depth -= 1;
                continue;
            }
            Event::Text(text) => text.to_string(),
            Event::CData(text) => text.to_string(),
            Event::GeneralRef(name) => quick_xml::escape::unescape(&format!("&{};", &*name)).unwrap().into(),
            Event::Eof if depth == 0 => return records,
            Event::Eof => panic!("{} is cut short", path.display()),
            _ => continue,
        };
        if depth >= 3 {
            records.last_mut().unwrap().0.last_mut().unwrap().1 += &piece;
        }
    }
}

/// One field of every record.
#[track_caller]
pub fn column(path: &Path, name: &str) -> Vec<String> {
    records(path).iter().map(|record| record.get(name).to_owned()).collect()
}
