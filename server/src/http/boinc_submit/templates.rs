//! Shows an app's templates, as well-formed XML however they were saved.

use super::caller::RemoteCaller;
use super::message::Node;
use super::{XmlStream, write_xml};
use muster_config::ConfigElement;
use muster_project::error::{Result, ensure};
use muster_project::operations::TEMPLATE_FOLDER;
use muster_protocol::xml::XmlWriter;

pub(super) async fn get_templates(caller: &RemoteCaller, request: &Node<'_>) -> Result<XmlStream> {
    let app = match (request.text("app_name"), request.text("job_name")) {
        ("", job) if !job.is_empty() => caller.batch(caller.job_named(job).await?.batch).await?.app,
        _ => request.required("app_name")?.into(),
    };
    let app = caller.app(&app).await?.name;
    let folder = caller.project.folder.join(TEMPLATE_FOLDER);
    let mut templates = Vec::new();
    for (suffix, root) in [("in", "input_template"), ("out", "output_template")] {
        let path = folder.join(format!("{app}_{suffix}"));
        ensure!(
            path.exists(),
            NotFound,
            "the project has no template {TEMPLATE_FOLDER}/{app}_{suffix}; ask its admin for one"
        );
        let read = muster_config::load(&path, |text, diagnostics| ConfigElement::read_inside(text, root, diagnostics));
        templates.push((root, read?.0));
    }
    let write_both = |xml: &mut XmlWriter| templates.iter().for_each(|(root, template)| write(xml, root, template));
    Ok(write_xml(|xml| _ = xml.element("templates", write_both)))
}

fn write(xml: &mut XmlWriter, name: &str, element: &ConfigElement) {
    match (&element.children[..], element.text()) {
        ([], "") => xml.flag(name, true),
        ([], text) => xml.leaf(name, text),
        (children, text) => xml.element(name, |xml| {
            // The two placeholders of an output template are recognized only in capitals.
            for child in children {
                let is_placeholder = child.name == "upload_url" || child.name.starts_with("outfile_");
                write(xml, &if is_placeholder { child.name.to_uppercase() } else { child.name.clone() }, child);
            }
            xml.text(text);
        }),
    };
}
