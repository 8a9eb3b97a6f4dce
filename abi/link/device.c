// The executable of a device process. All of it is in the library.
int offsim_device_main(int count, char **arguments);

int main(int count, char **arguments) { return offsim_device_main(count, arguments); }
