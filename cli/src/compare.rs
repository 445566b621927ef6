//! `ppamltracer compare`.

use std::collections::HashMap;
use std::path::PathBuf;

use ppamltracer_analysis::{self as analysis, BenchVariant};

use crate::arguments::{Compare, Judging};
use crate::error::{Result, usage};
use crate::render::study as render;
use crate::study::{Runs, Study};
use crate::{destination, output, progress};

pub fn compare(Compare { variants, before, after, judging }: &Compare) -> Result<u8> {
    judging.output.as_deref().map(destination::check_page).transpose()?;
    let groups: Vec<&[PathBuf]> = if variants.is_empty() { vec![before, after] } else { variants.chunks(1).collect() };
    if groups.len() < 2 {
        return Err(usage("give the runs of at least two variants"));
    }
    check_names(judging, groups.len())?;
    let bases = groups.iter().map(|group| analysis::find_runs_or_fits(group)).collect::<analysis::Result<Vec<_>>>()?;
    let named = |group: &&[PathBuf]| {
        let more = if group.len() > 1 { format!(" and {} more", group.len() - 1) } else { String::new() };
        BenchVariant { name: format!("{}{more}", group[0].display()), ..BenchVariant::default() }
    };
    let (mut runs, mut owners) = (Runs::new(groups.iter().map(named).collect()), HashMap::new());
    let bar = progress::steps(bases.concat().len(), "reading");
    let mut commands = Vec::new();
    for (variant, bases) in bases.iter().enumerate() {
        let mut noted = Vec::new();
        for files in bases {
            let base = &files[0];
            noted.push(runs.add(variant, files, judging)?);
            let (owner, first) = *owners.entry(analysis::identity(base)).or_insert((variant, base));
            if owner != variant && runs.warnings.is_empty() {
                runs.warnings.push(format!("{} is on both sides", first.display()));
            }
            bar.inc(1);
        }
        noted.dedup();
        if noted.iter().flatten().any(|it| Some(it) != noted.iter().flatten().next()) {
            let side = &runs.variants[variant].name;
            runs.warnings.push(format!("{side} has runs of different commands, which count as one variant"));
        }
        commands.push(if let [one] = &noted[..] { one.clone() } else { None });
    }
    // Where several folders hold runs of one command, only their own names tell them apart.
    for (variant, command) in runs.variants.iter_mut().zip(&commands) {
        if let Some(own) = command.as_ref().filter(|_| commands.iter().filter(|it| *it == command).count() == 1) {
            variant.clone_from(own);
        }
    }
    rename(&mut runs.variants, &judging.name);
    drop(bar);
    conclude(&Study::of(&runs.observe(judging)?, judging, None)?, judging)
}

/// The runs of one command at several values of a parameter take one name together.
fn rename(variants: &mut [BenchVariant], names: &[String]) {
    let commands = variants.chunk_by_mut(|a, b| a.parameter.is_some() && a.name == b.name);
    commands.zip(names).for_each(|(command, name)| command.iter_mut().for_each(|it| it.name.clone_from(name)));
}

pub fn check_names(judging: &Judging, variants: usize) -> Result<()> {
    if judging.name.len() > variants {
        return Err(usage(&format!("there are {} names for {variants} variants", judging.name.len())));
    }
    Ok(())
}

/// Shows the result, and gives the exit code.
pub fn conclude(study: &Study, judging: &Judging) -> Result<u8> {
    if judging.json {
        output::json(&render::json(study)?)?;
    } else if judging.markdown {
        output::result(&render::markdown(study), true)?;
    } else {
        output::result(&render::text(study), false)?;
    }
    study.warnings.iter().for_each(|warning| output::warning(warning));
    if let Some(file) = &judging.output {
        destination::write_page(file, &render::html(study))?;
    }
    Ok(study.gate.as_ref().map_or(0, output::failures))
}
