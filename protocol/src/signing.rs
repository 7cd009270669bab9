//! Code signing: 1024-bit RSA over a file's MD5 in hex, with keys and signatures in BOINC's text form.
//!
//! The client accepts no other size or digest.

use rsa::traits::{PrivateKeyParts, PublicKeyParts};
use rsa::{BoxedUint, Pkcs1v15Sign};

const KEY_BITS: usize = 1024;
const MODULUS_BYTES: usize = KEY_BITS / 8;
const PRIME_BYTES: usize = MODULUS_BYTES / 2;

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("it is not a 1024-bit key in BOINC's text form")]
    Format,
    #[error("its numbers do not form a valid RSA key: {0}")]
    Rsa(#[from] rsa::Error),
}

pub struct PrivateKey(rsa::PrivateKey);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(rsa::PublicKey);

impl PrivateKey {
    pub fn generate(rng: &mut impl rand::CryptoRng) -> Result<PrivateKey, KeyError> {
        Ok(PrivateKey(rsa::PrivateKey::new(rng, KEY_BITS)?))
    }

    pub fn parse(text: &str) -> Result<PrivateKey, KeyError> {
        // The modulus and both exponents, then the two primes and the three numbers that are derived from them.
        let mut widths = [PRIME_BYTES; 8];
        widths[..3].fill(MODULUS_BYTES);
        let [n, e, d, p, q, ..] = read_key(text, widths)?;
        Ok(PrivateKey(rsa::PrivateKey::from_components(n, e, d, vec![p, q])?))
    }

    pub fn to_text(&self) -> Result<String, KeyError> {
        let key = &self.0;
        let ([p, q], Some(dp), Some(dq), Some(qinv)) = (key.primes(), key.dp(), key.dq(), key.crt_coefficient()) else {
            return Err(KeyError::Format);
        };
        let full_width = [key.n().as_ref(), key.e(), key.d()].map(|number| (number, MODULUS_BYTES));
        let half_width = [p.as_ref(), q.as_ref(), dp, dq, &qinv].map(|number| (number, PRIME_BYTES));
        Ok(write_key(full_width.into_iter().chain(half_width)))
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.to_public_key())
    }

    pub fn sign(&self, md5_hex: &str) -> Result<String, KeyError> {
        Ok(write_hex(&self.0.sign(Pkcs1v15Sign::new_unprefixed(), md5_hex.as_bytes())?))
    }
}

impl PublicKey {
    pub fn parse(text: &str) -> Result<PublicKey, KeyError> {
        let [n, e] = read_key(text, [MODULUS_BYTES, MODULUS_BYTES])?;
        Ok(PublicKey(rsa::PublicKey::new(n, e)?))
    }

    pub fn to_text(&self) -> String {
        write_key([(self.0.n().as_ref(), MODULUS_BYTES), (self.0.e(), MODULUS_BYTES)])
    }

    pub fn verify(&self, signature: &str, md5_hex: &str) -> bool {
        read_hex(signature)
            .is_some_and(|bytes| self.0.verify(Pkcs1v15Sign::new_unprefixed(), md5_hex.as_bytes(), &bytes).is_ok())
    }
}

fn write_key<'a>(fields: impl IntoIterator<Item = (&'a BoxedUint, usize)>) -> String {
    let mut bytes = Vec::new();
    for (number, width) in fields {
        let digits = number.to_be_bytes_trimmed_vartime();
        bytes.resize(bytes.len() + width.saturating_sub(digits.len()), 0);
        bytes.extend_from_slice(&digits);
    }
    format!("{KEY_BITS}\n{}", write_hex(&bytes))
}

fn read_key<const N: usize>(text: &str, widths: [usize; N]) -> Result<[BoxedUint; N], KeyError> {
    let bytes = text.trim_start().strip_prefix("1024").and_then(read_hex).ok_or(KeyError::Format)?;
    if bytes.len() != widths.iter().sum::<usize>() {
        return Err(KeyError::Format);
    }
    let mut rest = bytes.as_slice();
    Ok(widths.map(|width| {
        let field;
        (field, rest) = rest.split_at(width);
        let zeros = field.iter().take(width - 1).take_while(|&&byte| byte == 0).count();
        BoxedUint::from_be_slice_vartime(&field[zeros..])
    }))
}

fn write_hex(bytes: &[u8]) -> String {
    bytes.chunks(32).map(|line| hex::encode(line) + "\n").chain([".\n".into()]).collect()
}

fn read_hex(text: &str) -> Option<Vec<u8>> {
    hex::decode(text.trim_end().strip_suffix('.')?.split_whitespace().collect::<String>()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::SeedableRng;

    /// A throw-away key, and the signature that BOINC's own signing program makes with it.
    const P: &str = "e1a073cbb19bd541cb9b897361e1c645f559cc8508daff247b5cb6acc5a57a03\
                     496fe4e1d962de0459aebfd4a635a588e84006e03781eb37cb97c66ded2796b9";
    const Q: &str = "d69facc7c1eb1ed5bfb6acf33ce03f66676121a43b475c2a1263919a42085a26\
                     0d0efb3acc58c6d591db6f1f132d41ba548b6a5848a7d1f80dcb0de44f01ec4f";
    const MD5: &str = "ac872e2d49cf0c8ebf4ca518fa740f0c";
    const SIGNATURE: &str = "8d45eccaffe4cc652efb7a85a2f82083ca68dcae4a66f7052e42ed2cf7f86260\n\
                             f74315dfb156441922efdd18cae3ff66f3dc24d3b0a80694e9ee23272b225d23\n\
                             a4289ea64302a6c4a563f714c59912ba70177d2d7b7441cd91e19e0cad5b9011\n\
                             365348f8f38f81c46b658a6a09e49af5e24e3e01d177fc7d0b92c4dd4a57850b\n.\n";

    #[test]
    fn signatures_match_boincs() {
        let [p, q] = [P, Q].map(|digits| BoxedUint::from_be_slice_vartime(&hex::decode(digits).unwrap()));
        let key = PrivateKey(rsa::PrivateKey::from_p_q(p, q, 65537u64.into()).unwrap());
        assert_eq!(key.sign(MD5).unwrap(), SIGNATURE);
        assert!(key.public().to_text().starts_with("1024\nbd28dbbc0e6ba37e"));
        assert!(key.public().to_text().ends_with("00010001\n.\n"));
    }

    #[test]
    fn a_new_key_survives_its_text_form() {
        let key = PrivateKey::generate(&mut rand::rngs::StdRng::seed_from_u64(1)).unwrap();
        let signature = PrivateKey::parse(&key.to_text().unwrap()).unwrap().sign(MD5).unwrap();
        let public = PublicKey::parse(&key.public().to_text()).unwrap();
        assert!(public.verify(&signature, MD5));
        assert!(!public.verify(SIGNATURE, MD5));
    }

    #[test]
    fn a_damaged_key_is_an_error() {
        let zeros = |bytes| format!("1024\n{}", write_hex(&vec![0; bytes]));
        assert!(PublicKey::parse("1024\nabcd\n.\n").is_err());
        assert!(PublicKey::parse(&zeros(2 * MODULUS_BYTES)).is_err());
        assert!(PrivateKey::parse(&zeros(3 * MODULUS_BYTES + 5 * PRIME_BYTES)).is_err());
    }
}
