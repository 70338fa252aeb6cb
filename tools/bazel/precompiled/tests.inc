// What tests include besides common.inc.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
