//! Every page and form, what it costs, and who may use it.

use super::portal::{
    activity, catalogue, catch_up, connection, deliveries, endpoint_form, endpoint_page, endpoints, entry, events,
    filter, guide, poller, secret,
};
use super::{Visit, console};
use crate::actions::Engine;
use crate::domain::error::Result;
use crate::web::class::Class::{self, LookUp, Quick, Test};
use crate::web::http::{Request, Response};
use crate::web::router::Params;

#[derive(Clone, Copy)]
pub enum Handler {
    Asset,
    /// No sign-in.
    Open(fn(&Engine, &Request, &Params) -> Result<Response>),
    /// Any link to this app's portal.
    Read(fn(&Visit) -> Result<Response>),
    /// A link that is not read-only, or one that a support key opened.
    Replay(fn(&Visit) -> Result<Response>),
    /// A link that is not read-only.
    Change(fn(&Visit) -> Result<Response>),
    /// Any sign-in to the console. The page must keep to the key's apps.
    Support(fn(&Visit) -> Result<Response>),
    /// A sign-in whose key is not limited to some apps.
    Oversee(fn(&Visit) -> Result<Response>),
    /// An admin's sign-in.
    Console(fn(&Visit) -> Result<Response>),
}

use Handler::{Asset, Change, Console, Open, Oversee, Read, Replay, Support};

pub const ALL: &[(&str, &str, Class, Handler)] = &[
    ("GET", "/portal/assets/{file}", Quick, Asset),
    ("GET", "/portal", Quick, Open(entry::signed_out)),
    ("GET", "/portal/{app}/enter", Quick, Open(entry::enter)),
    ("GET", "/portal/{app}", Quick, Read(endpoints::list)),
    ("GET", "/portal/{app}/endpoints/new", Quick, Change(endpoint_form::new)),
    ("POST", "/portal/{app}/endpoints/new", LookUp, Change(endpoint_form::create)),
    ("GET", "/portal/{app}/endpoints/{endpoint}", Quick, Read(endpoint_page::show)),
    ("GET", "/portal/{app}/endpoints/{endpoint}/edit", Quick, Change(endpoint_form::edit)),
    ("POST", "/portal/{app}/endpoints/{endpoint}/edit", LookUp, Change(endpoint_form::update)),
    ("POST", "/portal/{app}/endpoints/{endpoint}/switch", Quick, Change(endpoints::switch)),
    ("POST", "/portal/{app}/endpoints/{endpoint}/test", Test, Replay(endpoint_page::test)),
    ("GET", "/portal/{app}/endpoints/{endpoint}/secret", Quick, Change(secret::show)),
    ("POST", "/portal/{app}/endpoints/{endpoint}/secret", Quick, Change(secret::rotate)),
    ("GET", "/portal/{app}/endpoints/{endpoint}/connection", Quick, Change(connection::show)),
    ("POST", "/portal/{app}/endpoints/{endpoint}/connection", LookUp, Change(connection::save)),
    ("GET", "/portal/{app}/endpoints/{endpoint}/filter", Quick, Change(filter::show)),
    ("POST", "/portal/{app}/endpoints/{endpoint}/filter", Quick, Change(filter::submit)),
    ("POST", "/portal/{app}/endpoints/{endpoint}/token", Quick, Change(poller::rotate_token)),
    ("GET", "/portal/{app}/endpoints/{endpoint}/catch-up", Quick, Replay(catch_up::show)),
    ("POST", "/portal/{app}/endpoints/{endpoint}/catch-up", Quick, Replay(catch_up::start)),
    ("GET", "/portal/{app}/endpoints/{endpoint}/delete", Quick, Change(endpoints::confirm_delete)),
    ("POST", "/portal/{app}/endpoints/{endpoint}/delete", Quick, Change(endpoints::delete)),
    ("GET", "/portal/{app}/deliveries/{delivery}", Quick, Read(deliveries::show)),
    ("POST", "/portal/{app}/deliveries/{delivery}/replay", Quick, Replay(deliveries::replay)),
    ("POST", "/portal/{app}/deliveries/{delivery}/retry", Quick, Replay(deliveries::retry)),
    ("POST", "/portal/{app}/deliveries/{delivery}/skip", Quick, Change(deliveries::skip)),
    ("GET", "/portal/{app}/events/{msg}", Quick, Read(events::show)),
    ("GET", "/portal/{app}/activity", Quick, Read(activity::list)),
    ("GET", "/portal/{app}/event-types", Quick, Read(catalogue::show)),
    ("POST", "/portal/{app}/event-types/send", Test, Replay(catalogue::send_example)),
    ("GET", "/portal/{app}/verify", Quick, Read(guide::verify)),
    ("GET", "/console/sign-in", Quick, Open(console::entry::form)),
    ("POST", "/console/sign-in", Quick, Open(console::entry::sign_in)),
    ("GET", "/console/enter", Quick, Open(console::entry::enter)),
    ("POST", "/console/sign-out", Quick, Support(console::entry::sign_out)),
    ("GET", "/console", Quick, Oversee(console::overview::show)),
    ("POST", "/console/hold", Quick, Console(console::overview::set_hold)),
    ("GET", "/console/backlog", Quick, Oversee(console::backlog::show)),
    ("GET", "/console/apps", Quick, Support(console::apps::list)),
    ("GET", "/console/new-app", Quick, Console(console::apps::new)),
    ("POST", "/console/new-app", Quick, Console(console::apps::create)),
    ("GET", "/console/apps/{app}", Quick, Support(console::apps::show)),
    ("POST", "/console/apps/{app}", Quick, Console(console::apps::update)),
    ("POST", "/console/apps/{app}/access", Quick, Console(console::apps::switch_access)),
    ("POST", "/console/apps/{app}/portal", Quick, Support(console::apps::open_portal)),
    ("GET", "/console/apps/{app}/events", Quick, Support(console::events::of_app)),
    ("GET", "/console/apps/{app}/events/{msg}", Quick, Support(console::events::show)),
    ("GET", "/console/events", Quick, Oversee(console::search::show)),
    ("GET", "/console/apps/{app}/endpoints/{endpoint}/transformation", Quick, Console(console::transformation::show)),
    (
        "POST",
        "/console/apps/{app}/endpoints/{endpoint}/transformation",
        LookUp,
        Console(console::transformation::submit),
    ),
    ("GET", "/console/security", Quick, Oversee(console::security::show)),
    ("GET", "/console/erase", Quick, Console(console::security::confirm_erase)),
    ("POST", "/console/erase", Quick, Console(console::security::erase)),
    ("GET", "/console/audit", Class::Search, Oversee(console::audit::list)),
    ("GET", "/console/keys", Quick, Oversee(console::keys::list)),
    ("POST", "/console/keys", Quick, Console(console::keys::create)),
    ("GET", "/console/keys/revoke", Quick, Console(console::keys::confirm_revoke)),
    ("POST", "/console/keys/revoke", Quick, Console(console::keys::revoke)),
    ("GET", "/console/connectors", Quick, Console(console::connectors::list)),
    ("GET", "/console/connectors/edit", Quick, Console(console::connectors::edit)),
    ("POST", "/console/connectors/edit", LookUp, Console(console::connectors::submit)),
    ("GET", "/console/event-types", Quick, Support(console::event_types::list)),
    ("GET", "/console/event-types/edit", Quick, Console(console::event_types::edit)),
    ("POST", "/console/event-types/edit", Quick, Console(console::event_types::save)),
];
