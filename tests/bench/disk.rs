//! What a delivered event takes on disk.

use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::load::Load;
use crate::support::*;

const ADJECTIVES: [&str; 8] = ["Organic", "Classic", "Waterproof", "Compact", "Linen", "Oak", "Wireless", "Recycled"];
const THINGS: [&str; 8] = ["shirt", "desk lamp", "backpack", "notebook", "kettle", "chair", "speaker", "towel"];
const COLOURS: [&str; 5] = ["black", "navy", "sand", "olive", "white"];

/// About 10 KB, the same for the same `n`.
fn order_of_64_items(n: usize) -> String {
    let mut random = rand::rngs::StdRng::seed_from_u64(n as u64);
    let mut below = |limit: usize| random.random_range(0..limit);
    let mut item = |_| {
        let quantity = 1 + below(4);
        let unit_cents = 99 + 100 * below(200);
        json!({
            "id": format!("li_{:08x}", below(1 << 32)),
            "sku": format!("SKU-{:05}", below(100_000)),
            "name": format!("{} {}", ADJECTIVES[below(8)], THINGS[below(8)]),
            "colour": COLOURS[below(5)],
            "quantity": quantity,
            "unit_amount": unit_cents,
            "amount": quantity * unit_cents,
            "currency": "eur",
            "taxable": below(10) > 0,
        })
    };
    let items: Vec<_> = (0..64).map(&mut item).collect();
    let customer =
        json!({ "id": below(1 << 30), "email": format!("buyer{}@example.com", below(1 << 20)), "country": "DE" });
    json!({ "n": n, "id": format!("ord_{:016x}", below(usize::MAX)), "status": "paid", "customer": customer, "items": items }).to_string()
}

pub fn per_event() {
    let single = Load { events: 10_000, ..Load::default() };
    let order = format!("an order of {} bytes", order_of_64_items(0).len());
    for (name, load) in [
        ("1 KiB", single.clone()),
        ("1 KiB to 10 endpoints", Load { fanout: 10, ..single.clone() }),
        (&order, Load { payload: order_of_64_items, ..single }),
    ] {
        let redial = Redial::start("");
        load.run(&redial);
        wait_until("the results", || redial.status("backlog") == 0);
        let bytes = redial.stop().path("data/redial.db").metadata().unwrap().len();
        println!("{name}: {} bytes an event, in all tables", bytes / load.events as u64);
    }
}
