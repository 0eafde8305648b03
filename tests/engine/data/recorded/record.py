"""Record audio features from the libraries that the presets reproduce. CI never runs this.

Run it from the project's root, in an environment that has the library:

    python -m tests.engine.data.recorded.record librosa|torchaudio|tensorflow
"""

import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np

RATE = 16000


def sound(rate=RATE):
    """A fifth of a second: a rising tone in noise, with a silence that reaches the floors."""
    time = np.arange(rate // 5) / rate
    noise = np.random.default_rng(0).normal(0, 0.01, len(time))
    wave = 0.4 * np.sin(2 * np.pi * (200 + 9000 * time) * time) + noise
    return np.where(time < 0.15, wave, 0).astype(np.float32)


def from_librosa():
    import librosa

    y, feature = sound(), librosa.feature
    speech = {"sr": RATE, "n_fft": 512, "win_length": 400, "hop_length": 160, "n_mels": 40}
    other = {"center": False, "htk": True, "norm": None, "fmin": 20, "fmax": 7000, "power": 1.0}
    magnitudes = feature.melspectrogram(y=y, window="hamming", **speech, **other)
    resampled = librosa.resample(sound(44100), orig_sr=44100, target_sr=RATE)
    arrays = {
        "spectrum": np.abs(librosa.stft(y, n_fft=256)),
        "logmel": librosa.power_to_db(feature.melspectrogram(y=y, sr=RATE)),
        "mfcc": feature.mfcc(y=y, sr=RATE),
        "speech": feature.mfcc(y=y, n_mfcc=13, **speech),
        "other": librosa.amplitude_to_db(magnitudes, top_db=60),
        "resampled": feature.mfcc(y=resampled, n_mfcc=13, **speech),
    }
    return {name: array.T for name, array in arrays.items()}


def from_torchaudio():
    import torch
    from torchaudio import functional, transforms

    y = torch.from_numpy(sound())
    speech = {"n_fft": 512, "win_length": 400, "hop_length": 160, "n_mels": 40}
    other = {"norm": "slaney", "mel_scale": "slaney", "pad_mode": "constant", "f_min": 60.0}
    arrays = {
        "spectrum": transforms.Spectrogram()(y),
        "logmel": transforms.AmplitudeToDB()(transforms.MelSpectrogram(n_mels=64)(y)),
        "mfcc": transforms.MFCC()(y),
        "speech": transforms.MFCC(n_mfcc=13, melkwargs=speech)(y),
        "other": transforms.MFCC(n_mfcc=13, log_mels=True, melkwargs=speech | other)(
            functional.preemphasis(y, 0.97)
        ),
    }
    return {name: array.numpy().T for name, array in arrays.items()}


def from_tensorflow():
    import tensorflow as tf

    def log_mel(frame, hop, bands, *edges):
        spectra = tf.abs(tf.signal.stft(sound(), frame, hop))
        filters = tf.signal.linear_to_mel_weight_matrix(bands, spectra.shape[1], RATE, *edges)
        return tf.math.log(spectra @ filters + 1e-6)

    mfcc = tf.signal.mfccs_from_log_mel_spectrograms
    arrays = {
        "spectrum": tf.abs(tf.signal.stft(sound(), 255, 128)),
        "logmel": log_mel(400, 160, 40),
        "mfcc": mfcc(log_mel(400, 160, 20))[:, :13],
        "other": mfcc(log_mel(1024, 256, 80, 80.0, 7600.0))[:, :13],
    }
    return {name: array.numpy() for name, array in arrays.items()}


if __name__ == "__main__":
    library = sys.argv[1]
    recorded = {k: np.float32(v) for k, v in globals()[f"from_{library}"]().items()}
    np.savez_compressed(Path(__file__).with_name(library), version=version(library), **recorded)
