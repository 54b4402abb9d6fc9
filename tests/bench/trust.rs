//! What encrypting secrets costs.

use crate::load::Load;
use crate::support::*;

const ROUNDS: usize = 5;

pub fn encryption() {
    let loads = [
        ("one event a request", Load::default()),
        ("fan-out of 10", Load { events: 10_000, fanout: 10, ..Load::default() }),
    ];
    for (name, load) in loads {
        let mut rates = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            for (settings, rates) in ["", "secrets.key_file = 'secrets.key'"].into_iter().zip(&mut rates) {
                let home = Home::new(settings);
                home.run(&["secrets", "new-key", "secrets.key"]).ok();
                rates.push(load.run(&Redial::start_in(home)).delivered_per_s);
            }
        }
        rates.iter_mut().for_each(|rates| rates.sort_by(f64::total_cmp));
        let [plain, encrypted] = &rates;
        let share = 100.0 * encrypted[ROUNDS / 2] / plain[ROUNDS / 2];
        println!("{name}: plain {plain:.0?}/s, encrypted {encrypted:.0?}/s; the median is {share:.1}% of plain");
    }
}
