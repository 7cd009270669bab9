//! An output template: the files that an instance uploads.

use super::{MAX_FILES, check_distinct, exactly_one, open_name, template_root, warn_of_misplaced};
use crate::options::OptionReader;
use crate::{ConfigElement, Diagnostics};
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
    pub no_validate: bool,
    pub gzip: bool,
    pub no_delete: bool,
}

const FILE_INFO_OPTIONS: &[&str] = &["gzip_when_done", "no_delete", "max_nbytes"];
const FILE_REF_OPTIONS: &[&str] = &["optional", "no_validate", "copy_file", "open_name"];

impl OutputTemplate {
    pub const ROOT: &str = "output_template";

    /// Whether a file's top elements are those of an output template, or of a fragment of one.
    pub fn resembles(file: &ConfigElement) -> bool {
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
        let file = ConfigElement::read(text, diagnostics)?;
        let mut top = OptionReader::new(template_root(&file, OutputTemplate::ROOT, diagnostics), diagnostics);
        let infos = top.all("file_info");
        let instance = exactly_one(&mut top, "result", "output")?;
        top.warn_of_unknown(&[]);
        let mut options = OptionReader::new(instance, diagnostics);
        let references = options.all("file_ref");
        let report_immediately = options.flag("report_immediately");
        options.warn_of_unknown(&[]);
        if let Some(extra) = infos.get(MAX_FILES).or(references.get(MAX_FILES)) {
            let problem = format!("a job can have at most {MAX_FILES} outputs");
            diagnostics.error(extra.line, problem, "put some in an archive");
            return None;
        }

        let mut described = BTreeMap::new();
        for info in infos {
            let (name, file) = OutputFile::read_file_info(info, diagnostics)?;
            if let Some((earlier, _)) = described.insert(name, (info.line, file)) {
                let problem = format!("the <file_info> on line {earlier} has this name too");
                diagnostics.error(info.line, problem, "renumber one");
                return None;
            }
        }
        let files =
            references.iter().map(|reference| OutputFile::read_file_ref(reference, &mut described, diagnostics));
        let files = files.collect::<Option<Vec<_>>>()?;
        for (line, _) in described.into_values() {
            let problem = "no <file_ref> names this output";
            diagnostics.error(line, problem, "add one to the <result>, or remove the <file_info>");
        }
        check_distinct(
            references.iter().zip(&files).map(|(reference, file)| (reference.line, file.open_name.as_str())),
            diagnostics,
        );
        Some(OutputTemplate { files, report_immediately })
    }
}

/// The number of an `<OUTFILE_n/>`, and the text beside it.
type OutfileName = (u32, String);

fn read_name(options: &mut OptionReader<'_, '_>, element: &'static str) -> Option<OutfileName> {
    let fix = "write <OUTFILE_0/> there, with a different number for each output, so that each instance's files get unique names";
    let Some(name) = options.take(element) else {
        let problem = format!("this <{}> has no <{element}>", options.section.name);
        options.diagnostics.error(options.section.line, problem, "add one");
        return None;
    };
    let number = |element: &ConfigElement| element.name.strip_prefix("outfile_")?.parse().ok();
    let Some(number) = name.children.first().filter(|_| name.children.len() == 1).and_then(number) else {
        options.diagnostics.error(name.line, format!("<{element}> needs exactly one <OUTFILE_n/>"), fix);
        return None;
    };
    let suffix = name.text();
    if !(suffix.is_empty() || is_plain(suffix)) || suffix.len() > 32 {
        let fix = "use up to 32 letters, digits and . _ -";
        options.diagnostics.error(name.line, format!("an output's name cannot hold {suffix:?}"), fix);
    }
    Some((number, suffix.into()))
}

impl OutputFile {
    fn read_file_info(info: &ConfigElement, diagnostics: &mut Diagnostics) -> Option<(OutfileName, OutputFile)> {
        let mut options = OptionReader::new(info, diagnostics);
        let name = read_name(&mut options, "name")?;
        let file = OutputFile {
            suffix: name.1.clone(),
            max_size: options.number("max_nbytes", 1.0..=1e30).unwrap_or(0.0).min((1u64 << 50) as f64) as u64,
            gzip: options.flag("gzip_when_done"),
            no_delete: options.flag("no_delete"),
            ..OutputFile::default()
        };
        let urls = [options.all("url"), options.all("upload_url")].concat();
        let is_ours = |url: &&ConfigElement| url.child("upload_url").is_some();
        if !urls.iter().any(is_ours) {
            let problem = "this output has no <UPLOAD_URL/>, yet hosts upload every output to the project";
            options.diagnostics.warning(urls.first().unwrap_or(&info).line, problem, "write <url><UPLOAD_URL/></url>");
        }
        // These two flags are accepted and ignored, because they describe what the client does anyway.
        options.flag("generated_locally");
        options.flag("upload_when_present");
        warn_of_misplaced(&mut options, FILE_REF_OPTIONS, "file_ref");
        options.warn_of_unknown(&[]);
        if info.child("max_nbytes").is_none() {
            let problem = "this <file_info> has no <max_nbytes>";
            diagnostics.error(info.line, problem, "add the output's maximum size in bytes");
        }
        Some((name, file))
    }

    fn read_file_ref(
        reference: &ConfigElement,
        described: &mut BTreeMap<OutfileName, (usize, OutputFile)>,
        diagnostics: &mut Diagnostics,
    ) -> Option<OutputFile> {
        let mut options = OptionReader::new(reference, diagnostics);
        let name = read_name(&mut options, "file_name")?;
        let Some((_, file)) = described.remove(&name) else {
            let (number, suffix) = name;
            let problem = format!("no unused <file_info> has the name <OUTFILE_{number}/>{suffix}");
            let fix = "give each output one <file_info> and one <file_ref>, with the same name";
            diagnostics.error(reference.line, problem, fix);
            return None;
        };
        let open_name = open_name(&mut options);
        let [copy, optional, no_validate] = ["copy_file", "optional", "no_validate"].map(|name| options.flag(name));
        warn_of_misplaced(&mut options, FILE_INFO_OPTIONS, "file_info");
        options.warn_of_unknown(&[]);
        if open_name.is_none() {
            let problem = "this <file_ref> has no <open_name>";
            diagnostics.error(reference.line, problem, "add the name that the program writes to");
        }
        Some(OutputFile { open_name: open_name?, copy, optional, no_validate, ..file })
    }
}
