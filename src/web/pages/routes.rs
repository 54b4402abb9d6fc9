//! Every page and form, and who may use it.

use super::portal::{activity, catch_up, deliveries, endpoint_form, endpoint_page, endpoints, entry, guide, secret};
use super::{Visit, console};
use crate::actions::Engine;
use crate::domain::error::Result;
use crate::web::http::{Request, Response};
use crate::web::router::Params;

#[derive(Clone, Copy)]
pub enum Handler {
    Asset,
    /// No sign-in.
    Open(fn(&Engine, &Request, &Params) -> Result<Response>),
    /// Any link to this app's portal.
    Read(fn(&Visit) -> Result<Response>),
    /// A link that is not read-only.
    Change(fn(&Visit) -> Result<Response>),
    Console(fn(&Visit) -> Result<Response>),
}

use Handler::{Asset, Change, Console, Open, Read};

pub const ALL: &[(&str, &str, Handler)] = &[
    ("GET", "/portal/assets/{file}", Asset),
    ("GET", "/portal", Open(entry::signed_out)),
    ("GET", "/portal/{app}/enter", Open(entry::enter)),
    ("GET", "/portal/{app}", Read(endpoints::list)),
    ("GET", "/portal/{app}/endpoints/new", Change(endpoint_form::new)),
    ("POST", "/portal/{app}/endpoints/new", Change(endpoint_form::create)),
    ("GET", "/portal/{app}/endpoints/{endpoint}", Read(endpoint_page::show)),
    ("GET", "/portal/{app}/endpoints/{endpoint}/edit", Change(endpoint_form::edit)),
    ("POST", "/portal/{app}/endpoints/{endpoint}/edit", Change(endpoint_form::update)),
    ("POST", "/portal/{app}/endpoints/{endpoint}/switch", Change(endpoints::switch)),
    ("POST", "/portal/{app}/endpoints/{endpoint}/test", Change(endpoint_page::test)),
    ("GET", "/portal/{app}/endpoints/{endpoint}/secret", Change(secret::show)),
    ("POST", "/portal/{app}/endpoints/{endpoint}/secret", Change(secret::rotate)),
    ("GET", "/portal/{app}/endpoints/{endpoint}/catch-up", Change(catch_up::show)),
    ("POST", "/portal/{app}/endpoints/{endpoint}/catch-up", Change(catch_up::start)),
    ("GET", "/portal/{app}/endpoints/{endpoint}/delete", Change(endpoints::confirm_delete)),
    ("POST", "/portal/{app}/endpoints/{endpoint}/delete", Change(endpoints::delete)),
    ("GET", "/portal/{app}/deliveries/{delivery}", Read(deliveries::show)),
    ("POST", "/portal/{app}/deliveries/{delivery}/replay", Change(deliveries::replay)),
    ("GET", "/portal/{app}/activity", Read(activity::list)),
    ("GET", "/portal/{app}/event-types", Read(guide::event_types)),
    ("GET", "/portal/{app}/verify", Read(guide::verify)),
    ("GET", "/console/sign-in", Open(console::entry::form)),
    ("POST", "/console/sign-in", Open(console::entry::sign_in)),
    ("GET", "/console/enter", Open(console::entry::enter)),
    ("POST", "/console/sign-out", Console(console::entry::sign_out)),
    ("GET", "/console", Console(console::overview::show)),
    ("POST", "/console/hold", Console(console::overview::set_hold)),
    ("GET", "/console/apps", Console(console::apps::list)),
    ("GET", "/console/new-app", Console(console::apps::new)),
    ("POST", "/console/new-app", Console(console::apps::create)),
    ("GET", "/console/apps/{app}", Console(console::apps::show)),
    ("POST", "/console/apps/{app}", Console(console::apps::update)),
    ("POST", "/console/apps/{app}/access", Console(console::apps::switch_access)),
    ("POST", "/console/apps/{app}/portal", Console(console::apps::open_portal)),
    ("GET", "/console/events", Console(console::events::search)),
    ("GET", "/console/event-types", Console(console::event_types::list)),
    ("GET", "/console/event-types/edit", Console(console::event_types::edit)),
    ("POST", "/console/event-types/edit", Console(console::event_types::save)),
];
