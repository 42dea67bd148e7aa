"""The vgg3 recipe in Keras, with Keras's defaults: `keras_vgg3.py FOLDER EPOCHS`."""

import json
import sys
import time
from pathlib import Path

import keras
import numpy as np
from keras import layers
from PIL import Image

folder, epochs = Path(sys.argv[1]), int(sys.argv[2])
classes = sorted(path.name for path in (folder / "train").iterdir())
keras.utils.set_random_seed(0)


def read(split):
    files = sorted((folder / split).glob("*/*"))
    pixels = np.stack([Image.open(file).convert("RGB").resize((32, 32)) for file in files])
    return pixels.astype(np.float32) / 255, np.array([classes.index(file.parent.name) for file in files])


(photos, labels), test = read("train"), read("test")
held = np.arange(len(labels)) % 10 == 0  # a tenth of each class

hidden = {"activation": "relu", "kernel_initializer": "he_uniform"}
model = keras.Sequential([keras.Input((32, 32, 3))])
for width in (32, 64, 128):
    for _ in range(2):
        model.add(layers.Conv2D(width, 3, padding="same", **hidden))
    model.add(layers.MaxPooling2D())
    model.add(layers.Dropout(0.2))
for layer in (layers.Flatten(), layers.Dense(128, **hidden), layers.Dropout(0.2)):
    model.add(layer)
model.add(layers.Dense(len(classes), activation="softmax"))
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])

best = keras.callbacks.EarlyStopping("val_accuracy", patience=epochs, mode="max", restore_best_weights=True)
training, validation = (photos[~held], labels[~held]), (photos[held], labels[held])
started = time.perf_counter()
model.fit(*training, 32, epochs, verbose=0, validation_data=validation, callbacks=[best])
seconds = time.perf_counter() - started
_, accuracy = model.evaluate(*test, verbose=0)
print(json.dumps({"accuracy": accuracy, "training_seconds": seconds, "epochs": epochs}))
