//! Reads `plan_class_spec.xml`. A mistake that would send work to the wrong computers is an error.

mod class;
mod fields;
mod warnings;

use crate::class::PlanClass;
use fields::ClassFields;
use muster_config::{ConfigElement, Diagnostics, closest_match};
use muster_protocol::names::check_plan_class;
use std::collections::BTreeMap;

const ROOT: &str = "plan_classes";
const CLASS: &str = "plan_class";

pub(crate) fn file(text: &str, diagnostics: &mut Diagnostics) -> Option<BTreeMap<String, PlanClass>> {
    let top = ConfigElement::read(text, diagnostics)?;
    let mut classes = BTreeMap::new();
    for element in class_elements(&top, diagnostics) {
        let mut fields = ClassFields::new(element, diagnostics);
        let name = fields.text("name");
        let class = class::read(name.unwrap_or_default(), &mut fields);
        fields.report_unknown();
        let line = element.child("name").map_or(element.line, |name| name.line);
        let Some(name) = name else {
            diagnostics.error(line, "this class has no name", "give it a <name>");
            continue;
        };
        if let Err(problem) = check_plan_class(name) {
            diagnostics.error(line, problem, "the BOINC client cannot handle other names");
        } else if classes.contains_key(name) {
            let problem = format!("{name:?} is defined twice, and the first definition is used");
            diagnostics.warning(line, problem, "rename or remove this one");
        } else {
            warnings::warn(name, &class, element, diagnostics);
            classes.insert(name.to_owned(), class);
        }
    }
    (!diagnostics.has_errors()).then_some(classes)
}

fn class_elements<'a>(top: &'a ConfigElement, diagnostics: &mut Diagnostics) -> Vec<&'a ConfigElement> {
    let mut classes = Vec::new();
    for element in &top.children {
        match element.name.as_str() {
            ROOT => {
                element.warn_of_stray_text(diagnostics);
                for child in &element.children {
                    match child.name.as_str() {
                        CLASS => classes.push(child),
                        // The element may be a misspelled class, or a requirement that ended up outside its class.
                        other => diagnostics.error(
                            child.line,
                            format!("<{other}> is not allowed directly inside <{ROOT}>"),
                            match closest_match(other, [CLASS]) {
                                Some(_) => format!("did you mean <{CLASS}>?"),
                                None => format!("move it into a <{CLASS}>, or remove it"),
                            },
                        ),
                    }
                }
            }
            CLASS => {
                let problem = format!("this class is outside <{ROOT}>, as in a fragment of a file");
                diagnostics.warning(element.line, problem, "it is still used, but move it inside");
                classes.push(element);
            }
            other => diagnostics.error(
                element.line,
                format!("<{other}> is not allowed at the top level of this file"),
                match closest_match(other, [ROOT, CLASS]) {
                    Some(suggestion) => format!("did you mean <{suggestion}>?"),
                    None => format!("put the classes in <{ROOT}>"),
                },
            ),
        }
    }
    // A file that is read while it is being saved can be empty, and that must not remove every class.
    if top.children.is_empty() {
        let fix = "add that element, or delete the file to use the built-in classes";
        diagnostics.error(0, format!("the file has no <{ROOT}>"), fix);
    }
    classes
}
