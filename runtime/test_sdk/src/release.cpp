// Each release's libmusart has this, with its own number.
#include "variant.h"

[[maybe_unused]] static const int chosen = test_sdk::release = TEST_SDK_RELEASE;
