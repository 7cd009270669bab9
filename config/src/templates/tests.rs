use super::*;

fn findings<T>(read: fn(&str, &mut Diagnostics) -> Option<T>, text: &str) -> (Option<T>, String) {
    let mut diagnostics = Diagnostics::new("t".into());
    let value = read(text, &mut diagnostics).filter(|_| !diagnostics.has_errors());
    (value, diagnostics.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
}

fn input(info: &str, reference: &str, job: &str) -> (Option<InputTemplate>, String) {
    let text = format!("<file_info>{info}</file_info>\n<workunit>\n<file_ref>{reference}</file_ref>\n{job}</workunit>");
    findings(InputTemplate::read, &text)
}

fn output(info: &str, reference: &str) -> (Option<OutputTemplate>, String) {
    let text = format!("<file_info>{info}</file_info>\n<result>\n<file_ref>{reference}</file_ref></result>");
    findings(OutputTemplate::read, &text)
}

const INFO: &str = "<name><OUTFILE_0/></name><max_nbytes>1e6</max_nbytes><url><UPLOAD_URL/></url>";
const REFERENCE: &str = "<file_name><OUTFILE_0/></file_name><open_name>out</open_name>";

#[test]
fn an_input_template_pairs_its_files_by_place() {
    let (template, diagnostics) = findings(
        InputTemplate::read,
        "<!-- two inputs --><input_template>
         <file_info><physical_name>table</physical_name><sticky/><no_delete>1</no_delete></file_info>
         <file_info><gzip/></file_info>
         <workunit>
           <file_ref><open_name>shared/table</open_name><copy_file/></file_ref>
           <file_ref><file_name>x</file_name><open_name> in </open_name></file_ref>
           <command_line> -n 'a b' </command_line><rsc_fpops_bound>9223372036854775807</rsc_fpops_bound>
           <min_quorum>2</min_quorum><credit>420</credit><size_class>-1</size_class>
         </workunit></input_template>",
    );
    let physical_name = Some("table".into());
    let open_name = Some("shared/table".into());
    let files = vec![
        InputFile { physical_name, open_name, copy: true, sticky: true, no_delete: true, ..InputFile::default() },
        InputFile { open_name: Some("in".into()), gzip: true, ..InputFile::default() },
    ];
    let parameters =
        JobParameters { fpops_bound: Some(2f64.powi(63)), quorum: Some(2), credit: Some(420.0), ..Default::default() };
    let expected = InputTemplate { files, command_line: Some("-n 'a b'".into()), parameters };
    assert_eq!((template, diagnostics.as_str()), (Some(expected), ""));
}

#[test]
fn what_has_no_effect_is_named() {
    let (template, diagnostics) = input("", "<copy_file/><sticky/>", "<rsc_disk_boinc>1</rsc_disk_boinc>");
    assert!(template.is_some_and(|it| !it.files[0].sticky && it.parameters.disk.is_none()));
    assert!(diagnostics.contains("t:3: <sticky> has no effect in a <file_ref>"), "{diagnostics}");
    assert!(
        diagnostics.contains("t:4: muster does not act on <rsc_disk_boinc>; did you mean <rsc_disk_bound>?"),
        "{diagnostics}"
    );
}

#[test]
fn an_input_template_that_could_make_no_sound_job_is_refused() {
    let named = "<open_name>in</open_name>";
    for (info, reference, job, expected) in [
        ("", "", "", "neither <open_name> nor <copy_file/>"),
        ("", "<open_name>../x</open_name>", "", "use a relative path"),
        ("", "<open_name>a&lt;b</open_name>", "", "cannot name a task's file"),
        ("<url>http://a.example/</url>", named, "", "no <md5_cksum> and no <nbytes>"),
        ("", named, "<file_ref><copy_file/></file_ref>", "1 <file_info> and 2 <file_ref>"),
        ("", named, "<min_quorum>3</min_quorum><target_nresults>2</target_nresults>", "no job could finish"),
        ("", named, "<rsc_fpops_est>0</rsc_fpops_est>", "t:4: <rsc_fpops_est>"),
        ("", named, "<delay_bound>$DELAY</delay_bound>", "t:4: <delay_bound>"),
    ] {
        let (template, diagnostics) = input(info, reference, job);
        assert!(template.is_none() && diagnostics.contains(expected), "{expected}: {diagnostics}");
    }
    assert!(findings(InputTemplate::read, "<file_info/>").1.contains("fragment"));
}

#[test]
fn outputs_are_matched_by_name_and_ordered_by_reference() {
    let (template, diagnostics) = findings(
        OutputTemplate::read,
        &format!(
            "<file_info>{INFO}<generated_locally/></file_info>
             <file_info><name><OUTFILE_1/>.tgz</name><max_nbytes>5</max_nbytes><gzip_when_done/>
               <url><UPLOAD_URL/></url></file_info>
             <result><report_immediately/>
               <file_ref><file_name><OUTFILE_1/>.tgz</file_name><open_name>d/log</open_name>
                 <copy_file>1</copy_file><optional/><no_validate/></file_ref>
               <file_ref>{REFERENCE}</file_ref>
             </result>"
        ),
    );
    let plain = OutputFile { open_name: "out".into(), max_size: 1_000_000, ..OutputFile::default() };
    let open_name = "d/log".into();
    let suffix = ".tgz".into();
    let log = OutputFile {
        open_name,
        suffix,
        max_size: 5,
        copy: true,
        optional: true,
        no_validate: true,
        gzip: true,
        ..plain
    };
    assert_eq!(
        (template, diagnostics.as_str()),
        (Some(OutputTemplate { files: vec![log, plain], report_immediately: true }), "")
    );
}

#[test]
fn an_output_that_could_not_be_uploaded_is_refused() {
    for (info, reference, expected) in [
        ("<name>out</name>", REFERENCE, "t:1: <name> needs exactly one <OUTFILE_n/>"),
        ("<name><OUTFILE_0/></name>", REFERENCE, "has no <max_nbytes>"),
        (INFO, "<file_name><OUTFILE_1/></file_name>", "t:3: no unused <file_info> has the name <OUTFILE_1/>"),
        (INFO, "<file_name><OUTFILE_0/></file_name>", "has no <open_name>"),
    ] {
        let (template, diagnostics) = output(info, reference);
        assert!(template.is_none() && diagnostics.contains(expected), "{expected}: {diagnostics}");
    }
}
