//! `ppamltracer cache`.

use std::path::PathBuf;

use ppamltracer_analysis::cache::{Costs, Phase, Profile, Reader, is_profile};
use ppamltracer_analysis::{LEAST_CHANGE_OF_A_COUNT, Name};

use crate::arguments::Cache;
use crate::error::{Result, usage};
use crate::format::harmless;
use crate::gate::{Failure, Gate};
use crate::render::cache::{self as render, Columns};
use crate::render::sheet::Verdict;
use crate::render::source::Sources;
use crate::sys::signals::Exit;
use crate::{callgrind, destination, output, progress};

fn read(files: &[PathBuf]) -> Result<Reader> {
    let mut reader = Reader::default();
    progress::waiting("reading", || files.iter().try_for_each(|file| reader.add(file)))?;
    Ok(reader)
}

fn difference(files: &[PathBuf], folds_loader: bool) -> Result<Profile> {
    let [before, after] = files else { return Err(usage("--diff takes two profiles: before, and after")) };
    let [earlier, later] = [before, after].map(|file| -> Result<Profile> {
        let mut reader = read(std::slice::from_ref(file))?;
        reader.skip_access_sizes();
        let mut profile = reader.finish()?;
        folds_loader.then(|| profile.fold_loader());
        Ok(profile)
    });
    let (earlier, later) = (earlier?, later?);
    later.minus(&earlier).ok_or_else(|| {
        let [first, second] = [&earlier, &later].map(|profile| profile.totals.events().join(" "));
        format!("{} ({first}) and {} ({second}) have different events", before.display(), after.display()).into()
    })
}

/// `--source` takes all the files after it, profiles too.
fn separate_profiles(cache: &mut Cache) -> Result<()> {
    if !cache.run {
        cache.profiles.extend(cache.sources.extract_if(.., |file| is_profile(file)));
        if cache.profiles.is_empty() {
            let last = cache.sources.pop().filter(|_| !cache.sources.is_empty());
            cache.profiles.push(last.ok_or_else(|| usage("give a PROFILE, or --run"))?);
        }
    }
    Ok(())
}

/// Finds mistakes before a long run does.
fn check(cache: &Cache) -> Result<()> {
    let (page, save) = (cache.source.output.as_deref(), cache.measuring.save.as_deref());
    page.map(destination::check_page).transpose()?;
    if save
        .is_some_and(|save| destination::is_stdout(save) || page.is_some_and(|page| destination::is_same(page, save)))
    {
        return Err(usage("--save takes a file of its own"));
    }
    let inputs =
        [cache.profiles.clone(), cache.sources.clone(), destination::inputs_of(&cache.measuring.command)].concat();
    page.into_iter().chain(save).try_for_each(|output| destination::check_apart(output, &inputs))?;
    save.map(destination::check_profile).transpose()?;
    match &cache.sort {
        Some(key) if cache.run && !callgrind::SORT_KEYS.contains(&key.as_str()) => {
            Err(usage(&format!("with --run, --sort takes {}", callgrind::SORT_KEYS.join(", "))))
        }
        _ => Ok(()),
    }
}

pub fn cache(mut cache: Cache) -> Result<Exit> {
    separate_profiles(&mut cache)?;
    check(&cache)?;
    let (mut exit, mut method, mut recorded) = (Exit::Code(0), None, None);
    let mut profile = if cache.diff {
        difference(&cache.profiles, !cache.loader)?
    } else {
        let reader = if cache.run {
            let measured = callgrind::measure(&cache.measuring, cache.json)?;
            (exit, method) = (measured.exit, measured.method);
            measured.reader
        } else {
            read(&cache.profiles)?
        };
        recorded = reader.oldest();
        reader.finish()?
    };
    let columns = Columns::new(&profile, cache.level == "last", cache.sort.as_deref())?;
    render::sort(&mut profile, &columns);
    let folders = cache.profiles.iter().filter_map(|file| file.parent());
    let sources = Sources::new(&cache.source, &cache.sources, folders, recorded);
    let explanation = method.as_ref().map(|method| method.explanation.as_str());
    let mut sheet = render::sheet(&profile, &columns, cache.threshold / 100.0, explanation, &sources);
    let gate = cache.fail_above.map(|limit| gate(&profile, &columns, limit, cache.threshold / 100.0));
    sheet.verdict =
        gate.as_ref().map(|gate| Verdict { text: harmless(&gate.sentences().join(" ")), has_failed: gate.failed });
    if cache.json {
        profile.warnings.clone_from(&sheet.warnings);
        profile.warnings.extend((!columns.has_misses).then(|| render::NO_CACHE_EVENTS.to_owned()));
        output::json(&Json { profile: &profile, method: method.map(|method| method.name), gate: gate.as_ref() })?;
    } else {
        output::result(&sheet.text(), false)?;
    }
    destination::finish_sheet(&sheet, cache.source.output.as_deref())?;
    Ok(gate.map_or(exit, |gate| Exit::Code(output::failures(&gate))))
}

/// The loader's change is no part of the whole's. A change that is under the fraction `threshold` of the whole passes.
fn gate(difference: &Profile, columns: &Columns, limit: f64, threshold: f64) -> Gate {
    let (title, measure) = columns.key();
    let counts =
        |change: &Costs, before: &Option<Costs>| [change.get(measure), before.as_ref().map_or(0, |it| it.get(measure))];
    let [change, before] = counts(&difference.totals, &difference.before);
    let loaders_change = difference.loader().map_or(0, |loader| loader.costs.get(measure));
    // A new phase may only have taken work over from the one around it, so the whole must judge it.
    let is_old = |phase: &&Phase| phase.before.as_ref().is_some_and(|costs| *costs != costs.zero());
    let phases = difference.phases.iter().filter(is_old);
    let phases = phases.map(|phase| (Some(phase.name.clone()), counts(&phase.costs, &phase.before)));
    let failure = |(phase, [change, earlier]): (Option<Name>, [i128; 2])| {
        let percent = 100.0 * change as f64 / earlier as f64;
        let is_growth = earlier > 0 || (earlier == 0 && change as f64 >= LEAST_CHANGE_OF_A_COUNT);
        let counts = is_growth && percent > limit && change as f64 >= threshold * before as f64;
        counts.then_some(Failure { variant: None, phase, percent })
    };
    let rows = [(None, [change - loaders_change, before])].into_iter().chain(phases);
    Gate::new(limit, Some(title), true, rows.filter_map(failure).collect())
}

#[derive(serde::Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    profile: &'a Profile,
    method: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gate: Option<&'a Gate>,
}
