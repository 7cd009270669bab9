//! A hand-written XML file as a tree that knows its line numbers.

use crate::Diagnostics;
use quick_xml::Reader;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::Event;

const DEEPEST: usize = 32;

#[derive(Debug, Default)]
pub struct Element {
    pub name: String,
    pub line: usize,
    pub children: Vec<Element>,
    text: String,
}

impl Element {
    /// A nameless element whose children are those at the top of the file.
    pub fn read(source: &str, found: &mut Diagnostics) -> Option<Element> {
        build(source.trim_start_matches('\u{feff}'))
            .map_err(|(line, problem)| found.error(line, problem, "make the file well-formed XML"))
            .ok()
    }

    pub fn text(&self) -> &str {
        self.text.trim()
    }

    pub fn child(&self, name: &str) -> Option<&Element> {
        self.children.iter().find(|child| child.name == name)
    }
}

fn build(source: &str) -> Result<Element, (usize, String)> {
    let mut reader = Reader::from_str(source);
    let config = reader.config_mut();
    (config.expand_empty_elements, config.allow_dangling_amp, config.check_end_names) = (true, true, false);
    let (mut current, mut parents) = (Element::default(), Vec::new());
    let (mut line, mut counted) = (1, 0);
    loop {
        let position = (reader.buffer_position() as usize).min(source.len());
        line += source.as_bytes()[counted..position].iter().filter(|&&byte| byte == b'\n').count();
        counted = position;
        match reader.read_event().map_err(|error| (line, error.to_string()))? {
            Event::Start(_) if parents.len() == DEEPEST => return Err((line, "elements nest too deeply".into())),
            Event::Start(tag) => {
                let child = Element { name: tag.name().as_ref().to_owned(), line, ..Element::default() };
                parents.push(std::mem::replace(&mut current, child));
            }
            Event::End(tag) => match parents.pop() {
                Some(parent) if *tag == current.name => {
                    let child = std::mem::replace(&mut current, parent);
                    current.children.push(child);
                }
                _ => return Err((current.line, format!("<{}> is ended by </{}> on line {line}", current.name, &*tag))),
            },
            Event::Text(text) => current.text.push_str(&text),
            Event::CData(text) => current.text.push_str(&text),
            Event::GeneralRef(name) => match (name.resolve_char_ref(), resolve_predefined_entity(&name)) {
                (Ok(Some(character)), _) => current.text.push(character),
                (_, Some(text)) => current.text.push_str(text),
                _ => current.text.extend(["&", &*name, ";"]),
            },
            Event::Eof if parents.is_empty() => return Ok(current),
            Event::Eof => return Err((current.line, format!("<{}> is never ended", current.name))),
            _ => {}
        }
    }
}
