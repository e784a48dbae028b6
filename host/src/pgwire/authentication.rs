//! The startup message, and the password exchange that follows it.

use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use postgres_protocol::message::backend::{AuthenticationSaslBody, Message};
use postgres_protocol::message::frontend;

use super::certificate::Certificate;
use super::config::{ChannelBindingMode, Config, Host};
use super::password_file::find_password;
use super::{Error, Wire};

pub struct Login<'a> {
    pub config: &'a Config,
    pub host: &'a Host,
    /// The server's certificate, if the connection uses TLS.
    pub certificate: Option<Vec<u8>>,
}

impl Login<'_> {
    /// Returns the process id that the server announces.
    pub fn start_session(&self, wire: &mut Wire) -> Result<i32, Error> {
        let Config { user, database, startup_parameters, .. } = self.config;
        let others = startup_parameters.iter().map(|(name, value)| (*name, value.as_str()));
        let parameters = [("user", user.as_str()), ("database", database.as_str())].into_iter().chain(others);
        frontend::startup_message(parameters, &mut wire.out)?;
        self.authenticate(wire)?;
        let mut process_id = 0;
        loop {
            match receive_response(wire)? {
                Message::BackendKeyData(key) => process_id = key.process_id(),
                Message::ReadyForQuery(_) => return Ok(process_id),
                _ => {}
            }
        }
    }

    fn authenticate(&self, wire: &mut Wire) -> Result<(), Error> {
        let request = receive_response(wire)?;
        if !matches!(request, Message::AuthenticationSasl(_)) {
            self.allow_missing_binding()?;
        }
        match request {
            Message::AuthenticationOk => return Ok(()),
            Message::AuthenticationCleartextPassword => {
                frontend::password_message(find_password(self.config, self.host)?.as_bytes(), &mut wire.out)?
            }
            Message::AuthenticationMd5Password(request) => {
                let password = find_password(self.config, self.host)?;
                let hash = md5_hash(self.config.user.as_bytes(), password.as_bytes(), request.salt());
                frontend::password_message(hash.as_bytes(), &mut wire.out)?
            }
            Message::AuthenticationSasl(request) => self.exchange_scram(wire, &request)?,
            _ => return Err(unsupported_method_error()),
        }
        match receive_response(wire)? {
            Message::AuthenticationOk => Ok(()),
            _ => Err(unsupported_method_error()),
        }
    }

    fn exchange_scram(&self, wire: &mut Wire, request: &AuthenticationSaslBody) -> Result<(), Error> {
        let mechanisms: Vec<&str> = request.mechanisms().collect()?;
        let certificate = self.certificate.as_deref().and_then(Certificate::parse);
        let binding_data = certificate
            .filter(|_| self.config.channel_binding != ChannelBindingMode::Disable)
            .and_then(|certificate| certificate.compute_channel_binding());
        let (mechanism, binding) = match binding_data {
            Some(data) if mechanisms.contains(&SCRAM_SHA_256_PLUS) => {
                (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(data))
            }
            _ if !mechanisms.contains(&SCRAM_SHA_256) => return Err(unsupported_method_error()),
            Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
            None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
        };
        if mechanism != SCRAM_SHA_256_PLUS {
            self.allow_missing_binding()?;
        }
        let mut scram = ScramSha256::new(find_password(self.config, self.host)?.as_bytes(), binding);
        frontend::sasl_initial_response(mechanism, scram.message(), &mut wire.out)?;
        let Message::AuthenticationSaslContinue(challenge) = receive_response(wire)? else {
            return Err(Error::permanent("the server did not continue the SCRAM exchange"));
        };
        scram.update(challenge.data())?;
        frontend::sasl_response(scram.message(), &mut wire.out)?;
        let Message::AuthenticationSaslFinal(proof) = receive_response(wire)? else {
            return Err(Error::permanent("the server did not prove that it knows the password"));
        };
        Ok(scram.finish(proof.data())?)
    }

    fn allow_missing_binding(&self) -> Result<(), Error> {
        if self.config.channel_binding == ChannelBindingMode::Require {
            return Err(Error::permanent(
                "`channel_binding` is require, but the server does not offer SCRAM-SHA-256-PLUS over TLS",
            ));
        }
        Ok(())
    }
}

fn receive_response(wire: &mut Wire) -> Result<Message, Error> {
    loop {
        match wire.receive()? {
            Message::ErrorResponse(response) => return Err(Error::from(&response)),
            Message::NoticeResponse(_) => {}
            message => return Ok(message),
        }
    }
}

fn unsupported_method_error() -> Error {
    Error::permanent("the server requires an authentication method other than a password or a certificate")
}
