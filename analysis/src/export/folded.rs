//! Folded stacks: `outer;inner NANOSECONDS`, a line for each path with self time.

use super::output::Output;
use crate::error::Result;
use crate::name::Name;
use crate::summary::{Summary, TreeNode};

/// Each line repeats its whole path, so the size grows with the square of the depth.
pub const MAX_LEVELS: usize = 1000;

pub fn write(summary: &Summary, output: &mut Output<'_>) -> Result<()> {
    write_nodes(summary.tree.as_deref().unwrap_or_default(), &mut String::new(), output)
}

fn write_nodes(nodes: &[TreeNode], path: &mut String, output: &mut Output<'_>) -> Result<()> {
    let parent_len = path.len();
    for node in nodes {
        path.truncate(parent_len);
        *path += &frame(&node.name);
        *path += node.caveat();
        if node.self_ns > 0 {
            output.put(format_args!("{path} {}\n", node.self_ns));
            output.drain_if_full()?;
        }
        path.push(';');
        write_nodes(&node.children, path, output)?;
    }
    Ok(())
}

/// The format has no escapes, so whatever its readers would take for syntax is replaced.
fn frame(name: &Name) -> String {
    let mut frame = name.to_string().replace(';', ":").replace(|c: char| c.is_control() || c.is_whitespace(), " ");
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    // "layer 3 100" would be a line of a differential graph, and "# note" a comment.
    if frame.rsplit_once(' ').is_some_and(|(_, last)| is_number(last)) || frame.starts_with([' ', '#']) {
        frame = frame.replace(' ', "_");
    }
    if frame.is_empty() || frame == "#" { frame + "_" } else { frame }
}
