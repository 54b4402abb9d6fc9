//! The connection to the mail server that `mail.smtp_url` names.

use std::time::Duration;

use anyhow::{Context, Result};
use lettre::SmtpTransport;
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Certificate, Tls, TlsParameters};
use percent_encoding::percent_decode_str;

use crate::config::Config;

const TIMEOUT: Duration = Duration::from_secs(20);

/// `None` if mail is not set up. Not lettre's `from_url`, which knows no extra CA and never tries STARTTLS unasked.
pub fn from_config(config: &Config) -> Result<Option<SmtpTransport>> {
    let Some(url) = &config.mail.smtp_url else { return Ok(None) };
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let mut parameters = TlsParameters::builder(host.into());
    for certificate in config.network.extra_roots()? {
        parameters = parameters.add_root_certificate(Certificate::from_der(certificate.to_vec())?);
    }
    let parameters = parameters.build_rustls().context("cannot set up TLS for mail.smtp_url")?;
    let has_login = !url.username().is_empty();
    let (tls, default_port) = match (url.scheme(), url.query()) {
        ("smtps", _) => (Tls::Wrapper(parameters), 465),
        (_, Some("tls=none")) => (Tls::None, 25),
        (_, Some("tls=required")) => (Tls::Required(parameters), 587),
        // A password does not travel in the clear unless the operator says so.
        (_, None) if has_login => (Tls::Required(parameters), 587),
        _ => (Tls::Opportunistic(parameters), 25),
    };
    let mut builder =
        SmtpTransport::builder_dangerous(host).port(url.port().unwrap_or(default_port)).tls(tls).timeout(Some(TIMEOUT));
    if has_login {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        builder =
            builder.credentials(Credentials::new(decode(url.username()), decode(url.password().unwrap_or_default())));
    }
    Ok(Some(builder.build()))
}
