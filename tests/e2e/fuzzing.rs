//! Runs the fuzzers' checks on valid inputs with seeded random damage.

#[path = "../fuzz/readers.rs"]
mod readers;

use crate::support::host::Output;
use rand::prelude::*;

const FRAGMENTS: &[&str] = &[
    "<",
    ">",
    "&",
    "&#0;",
    "\"",
    "'",
    "</",
    "/>",
    "<!--",
    "-->",
    "<?",
    "<![CDATA[",
    "]]>",
    "\n",
    "\r",
    "\0",
    "é",
    "-",
    "9e99",
    "nan",
    "0x",
    ",",
    "${a}",
    "../",
    "<result>",
    "<stderr_out>",
    "<data>",
];

fn damaged(sample: &[u8], rng: &mut StdRng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..rng.random_range(1..4) {
        let start = rng.random_range(0..=bytes.len());
        let span = start..bytes.len().min(start + rng.random_range(0..40));
        // Damage to a value gets further than damage to a tag.
        let value = bytes[start..].iter().position(|&byte| byte == b'>').map_or(start, |at| start + at + 1);
        let fragment = FRAGMENTS.choose(rng).unwrap().as_bytes().to_vec();
        let (range, new) = match rng.random_range(0..6) {
            0 => (span, Vec::new()),
            1 => (start..start, bytes[span].to_vec()),
            2 => (start..start, vec![rng.random()]),
            3 => (start..start, fragment),
            _ => (value..value, fragment),
        };
        bytes.splice(range, new);
    }
    bytes
}

fn check(reader: fn(&[u8]) -> bool, samples: &[&[u8]]) {
    let mut rng = StdRng::seed_from_u64(1);
    for sample in samples {
        assert!(reader(sample), "{}", sample.escape_ascii());
        let inputs = (0..300).map(|_| damaged(sample, &mut rng));
        let read = |bytes: &Vec<u8>| {
            std::panic::catch_unwind(|| reader(bytes)).unwrap_or_else(|_| panic!("given {}", bytes.escape_ascii()))
        };
        assert!(inputs.filter(read).count() > 0, "all the damage was too gross to test anything");
    }
}

#[test]
fn a_damaged_request_stays_within_bounds() {
    let samples: [&[u8]; 2] = [
        include_bytes!("../../protocol/fixtures/malformed-stderr.xml"),
        include_bytes!("../../plan_classes/vectors/hosts/win11_three_vendors_wsl.xml"),
    ];
    check(readers::request, &samples);
}

#[test]
fn a_damaged_upload_names_no_path() {
    let upload = Output { name: "job_0_r1_0".into(), signature: "abc\n.\n".into() }.upload(b"bytes\n<data>\n", 2);
    let query = b"<data_server_request>\n<get_file_size>job_0_r1_0</get_file_size>\n</data_server_request>\n";
    check(readers::upload, &[&upload, query]);
}

#[test]
fn a_damaged_file_of_any_kind_is_read_or_explained() {
    let samples: Vec<_> = glob::glob(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/kinds/*")).unwrap().collect();
    let samples: Vec<_> = samples.into_iter().map(|path| std::fs::read(path.unwrap()).unwrap()).collect();
    assert!(!samples.is_empty());
    check(readers::config, &samples.iter().map(Vec::as_slice).collect::<Vec<_>>());
}
