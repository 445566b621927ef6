//! What each fit stores, by variable.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use ppamltracer_format::memory::{Forecast, ForecastStage};

use crate::fits::{FitRow, StoredRow};
use crate::name::Name;

/// A variable that is stored again, as by a second prediction, counts with its greatest size.
pub fn add_stores(fits: &mut [FitRow], forecasts: &[Forecast]) {
    let mut by_fit = HashMap::<_, Vec<_>>::new();
    for forecast in forecasts {
        by_fit.entry(forecast.fit_began_ns).or_default().push(forecast);
    }
    for fit in fits {
        let forecasts = by_fit.remove(&Some(fit.began_ns)).unwrap_or_default();
        let own = forecasts.iter().rfind(|it| matches!(it.step, ForecastStage::Sampling | ForecastStage::Loading));
        fit.forecast_bytes = own.map(|forecast| forecast.growth_bytes).filter(|&bytes| bytes > 0);
        let mut variables = Vec::from_iter(forecasts.iter().flat_map(|forecast| &forecast.variables));
        variables.sort_by_key(|variable| variable.bytes);
        let largest = BTreeMap::from_iter(variables.into_iter().map(|it| ((it.kind, &it.name), it)));
        for variable in largest.into_values() {
            let (file, line) = variable.place.as_ref().map(|(file, line)| (Name::new(file), *line)).unzip();
            let name = variable.name.clone();
            fit.stores.push(StoredRow { name, kind: variable.kind, bytes: variable.bytes, file, line });
        }
        fit.stores.sort_by_key(|row| Reverse(row.bytes));
    }
}
