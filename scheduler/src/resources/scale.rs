//! Defines scales: named job sizes that apply to any host. The names are those of the EESSI test suite.

use super::options::parse_integer;
use muster_validator::Size;
use std::fmt;
use std::str::FromStr;

const CPU_SCALES: &str = "1_core,2_cores,4_cores,8_cores,1cpn_2nodes,1cpn_4nodes,1_8_node,1_4_node,1_2_node,1_node,2_nodes,\
                        4_nodes,8_nodes,16_nodes";
const GPU_SCALES: &str = "1_gpu,2_gpus,1gpn_2nodes";
const WHOLE_NODE: Size = Size::Counts { cores: None, gpus: None };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scale {
    pub(super) size: Size,
    pub(super) nodes: Option<u64>,
}

impl Scale {
    pub(super) fn all(with_gpus: bool) -> Vec<Scale> {
        CPU_SCALES.split(',').chain(GPU_SCALES.split(',').filter(|_| with_gpus)).flat_map(str::parse).collect()
    }

    /// Parses a comma-separated list of scales and drops repeats. Returns `None` for `all`.
    pub(super) fn list(text: &str) -> Result<Option<Vec<Scale>>, String> {
        if text == "all" {
            return Ok(None);
        }
        let mut scales = Vec::new();
        for name in text.split(',') {
            let scale: Scale = name.trim().parse()?;
            if !scales.contains(&scale) {
                scales.push(scale);
            }
        }
        Ok(Some(scales))
    }

    pub(super) fn is_whole_node(self) -> bool {
        self.size == WHOLE_NODE
    }

    fn guess(name: &str) -> Option<Scale> {
        let numbers: Vec<_> = name.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty()).collect();
        let cores = |text| Some(Size::Counts { cores: Some(parse_integer(text, 1..=4096).ok()?), gpus: Some(1) });
        let gpus = |text| parse_integer(text, 1..=64).ok().map(Size::Gpus);
        let nodes = |text, min| parse_integer(text, min..=100_000_000).ok().map(Some);
        let (size, nodes) = match numbers[..] {
            [count] if name.contains("core") => (cores(count)?, None),
            [count] if name.contains("gpu") => (gpus(count)?, None),
            [count] => (WHOLE_NODE, nodes(count, 1)?),
            [count, hosts] if name.contains("cpn") => (cores(count)?, nodes(hosts, 2)?),
            [count, hosts] if name.contains("gpn") => (gpus(count)?, nodes(hosts, 2)?),
            ["1", parts @ ("2" | "4" | "8")] => (Size::Part(parts.parse().ok()?), None),
            _ => return None,
        };
        Some(Scale { size, nodes })
    }
}

impl FromStr for Scale {
    type Err = String;

    fn from_str(name: &str) -> Result<Scale, String> {
        match Scale::guess(name) {
            None if name == "all" => {
                Err("\"all\" means every scale, so it cannot be part of a list; write it alone".into())
            }
            Some(scale) if scale.to_string() == name => Ok(scale),
            Some(scale) => Err(format!("there is no scale {name:?}; did you mean {scale}?")),
            None => Err(format!(
                "there is no scale {name:?}; write \"all\" by itself, or names such as 4_cores, 2_gpus, 1_2_node, \
                 1_4_node, 1_8_node, 2_nodes, 1cpn_2nodes and 1gpn_2nodes"
            )),
        }
    }
}

impl fmt::Display for Scale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counted = |count: u64, thing| format!("{count}_{thing}{}", if count == 1 { "" } else { "s" });
        f.write_str(&match (self.size, self.nodes) {
            (Size::Counts { cores: Some(cores), .. }, None) => counted(cores.into(), "core"),
            (Size::Counts { cores: Some(cores), .. }, Some(nodes)) => format!("{cores}cpn_{nodes}nodes"),
            (Size::Counts { cores: None, .. }, nodes) => counted(nodes.unwrap_or(1), "node"),
            (Size::Gpus(gpus), None) => counted(gpus.into(), "gpu"),
            (Size::Gpus(gpus), Some(nodes)) => format!("{gpus}gpn_{nodes}nodes"),
            (Size::Part(parts), _) => format!("1_{parts}_node"),
        })
    }
}
