//! An output template: the files that an instance uploads.

use super::{MOST_FILES, check_distinct, only, open_name, top, warn_of_misplaced};
use crate::options::Options;
use crate::{Diagnostics, Element};
use muster_protocol::names::is_plain;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OutputTemplate {
    /// The outputs in the order of the `<file_ref>` elements, which is the order that validators and assimilators see.
    pub files: Vec<OutputFile>,
    pub report_immediately: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OutputFile {
    pub open_name: String,
    /// The text that follows `<OUTFILE_n/>` in the output's name.
    pub suffix: String,
    pub max_size: u64,
    /// Whether the program writes the file in the slot folder, instead of through a link in BOINC's format.
    pub copy: bool,
    pub optional: bool,
    pub uncompared: bool,
    pub gzip: bool,
    pub no_delete: bool,
}

const OF_FILE_INFO: &[&str] = &["gzip_when_done", "no_delete", "max_nbytes"];
const OF_FILE_REF: &[&str] = &["optional", "no_validate", "copy_file", "open_name"];

impl OutputTemplate {
    pub const ROOT: &str = "output_template";

    /// Whether a file's top elements are those of an output template, or of a fragment of one.
    pub fn resembles(file: &Element) -> bool {
        let has = |parent, child| file.child(parent).is_some_and(|it| it.child(child).is_some());
        file.child(OutputTemplate::ROOT).or(file.child("result")).is_some()
            || (has("file_info", "max_nbytes") && file.child("workunit").is_none())
    }

    /// Returns whether any output has `<no_delete/>`. A job's outputs are deleted together, so one such output keeps
    /// them all.
    pub fn keeps_outputs(&self) -> bool {
        self.files.iter().any(|file| file.no_delete)
    }

    pub fn read(text: &str, diagnostics: &mut Diagnostics) -> Option<OutputTemplate> {
        let file = Element::read(text, diagnostics)?;
        let mut top = Options::new(top(&file, OutputTemplate::ROOT, diagnostics), diagnostics);
        let infos = top.all("file_info");
        let instance = only(&mut top, "result", "output")?;
        top.warn_of_the_rest(&[]);
        let mut options = Options::new(instance, diagnostics);
        let references = options.all("file_ref");
        let report_immediately = options.flag("report_immediately");
        options.warn_of_the_rest(&[]);
        if let Some(extra) = infos.get(MOST_FILES).or(references.get(MOST_FILES)) {
            diagnostics.error(
                extra.line,
                format!("a job can have at most {MOST_FILES} outputs"),
                "put some in an archive",
            );
            return None;
        }

        let mut described = BTreeMap::new();
        for info in infos {
            let (name, file) = OutputFile::describe(info, diagnostics)?;
            if let Some((earlier, _)) = described.insert(name, (info.line, file)) {
                diagnostics.error(
                    info.line,
                    format!("the <file_info> on line {earlier} has this name too"),
                    "renumber one",
                );
                return None;
            }
        }
        let files = references.iter().map(|reference| OutputFile::refer(reference, &mut described, diagnostics));
        let files = files.collect::<Option<Vec<_>>>()?;
        for (line, _) in described.into_values() {
            diagnostics.error(
                line,
                "no <file_ref> names this output",
                "add one to the <result>, or remove the <file_info>",
            );
        }
        check_distinct(
            references.iter().zip(&files).map(|(reference, file)| (reference.line, file.open_name.as_str())),
            diagnostics,
        );
        Some(OutputTemplate { files, report_immediately })
    }
}

/// The number of an `<OUTFILE_n/>`, and the text beside it.
type Name = (u32, String);

fn name(options: &mut Options<'_, '_>, element: &'static str) -> Option<Name> {
    let fix = "write <OUTFILE_0/> there, with a different number for each output, so that each instance's files get unique names";
    let Some(name) = options.take(element) else {
        options.found.error(
            options.section.line,
            format!("this <{}> has no <{element}>", options.section.name),
            "add one",
        );
        return None;
    };
    let number = |element: &Element| element.name.strip_prefix("outfile_")?.parse().ok();
    let Some(number) = name.children.first().filter(|_| name.children.len() == 1).and_then(number) else {
        options.found.error(name.line, format!("<{element}> needs exactly one <OUTFILE_n/>"), fix);
        return None;
    };
    let suffix = name.text();
    if !(suffix.is_empty() || is_plain(suffix)) || suffix.len() > 32 {
        let fix = "use up to 32 letters, digits and . _ -";
        options.found.error(name.line, format!("an output's name cannot hold {suffix:?}"), fix);
    }
    Some((number, suffix.into()))
}

impl OutputFile {
    fn describe(info: &Element, diagnostics: &mut Diagnostics) -> Option<(Name, OutputFile)> {
        let mut options = Options::new(info, diagnostics);
        let name = name(&mut options, "name")?;
        let file = OutputFile {
            suffix: name.1.clone(),
            max_size: options.number("max_nbytes", 1.0..=1e30).unwrap_or(0.0).min((1u64 << 50) as f64) as u64,
            gzip: options.flag("gzip_when_done"),
            no_delete: options.flag("no_delete"),
            ..OutputFile::default()
        };
        let urls = [options.all("url"), options.all("upload_url")].concat();
        let is_ours = |url: &&Element| url.child("upload_url").is_some();
        if !urls.iter().any(is_ours) {
            let problem = "this output has no <UPLOAD_URL/>, yet hosts upload every output to the project";
            options.found.warning(urls.first().unwrap_or(&info).line, problem, "write <url><UPLOAD_URL/></url>");
        }
        // These two flags are accepted and ignored, because they describe what the client does anyway.
        options.flag("generated_locally");
        options.flag("upload_when_present");
        warn_of_misplaced(&mut options, OF_FILE_REF, "file_ref");
        options.warn_of_the_rest(&[]);
        if info.child("max_nbytes").is_none() {
            diagnostics.error(
                info.line,
                "this <file_info> has no <max_nbytes>",
                "add the output's maximum size in bytes",
            );
        }
        Some((name, file))
    }

    fn refer(
        reference: &Element,
        described: &mut BTreeMap<Name, (usize, OutputFile)>,
        diagnostics: &mut Diagnostics,
    ) -> Option<OutputFile> {
        let mut options = Options::new(reference, diagnostics);
        let name = name(&mut options, "file_name")?;
        let Some((_, file)) = described.remove(&name) else {
            let (number, suffix) = name;
            let problem = format!("no unused <file_info> has the name <OUTFILE_{number}/>{suffix}");
            diagnostics.error(
                reference.line,
                problem,
                "give each output one <file_info> and one <file_ref>, with the same name",
            );
            return None;
        };
        let open_name = open_name(&mut options);
        let [copy, optional, uncompared] = ["copy_file", "optional", "no_validate"].map(|name| options.flag(name));
        warn_of_misplaced(&mut options, OF_FILE_INFO, "file_info");
        options.warn_of_the_rest(&[]);
        if open_name.is_none() {
            diagnostics.error(
                reference.line,
                "this <file_ref> has no <open_name>",
                "add the name that the program writes to",
            );
        }
        Some(OutputFile { open_name: open_name?, copy, optional, uncompared, ..file })
    }
}
