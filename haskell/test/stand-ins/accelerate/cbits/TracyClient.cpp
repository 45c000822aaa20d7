#error "A second Tracy client must not be built."
