<?xml version="1.0" encoding="UTF-8"?>
<!--
  A shared-memory segment that holds whole frames; the default is 0.5 MB. It helps on the
  publisher's side, so start the camera driver with it too:

    export FASTRTPS_DEFAULT_PROFILES_FILE=/path/to/fastdds_large_frames.xml

  To keep the process on one machine as well, use fastdds_loopback.xml instead.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>67108864</segment_size>
      <port_queue_capacity>4096</port_queue_capacity>
      <healthy_check_timeout_ms>5000</healthy_check_timeout_ms>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_frames" is_default_profile="true">
    <rtps>
      <!-- A starting participant often misses the first reply to its announcement, and then waits
           for its peers' next one: up to 3 s by default. -->
      <builtin>
        <discovery_config>
          <!-- Until this runs out, a subscriber that has frozen or crashed makes its publishers
               ten times slower. The default is 20 s. -->
          <leaseDuration>
            <sec>2</sec>
            <nanosec>0</nanosec>
          </leaseDuration>
          <leaseAnnouncement>
            <sec>0</sec>
            <nanosec>500000000</nanosec>
          </leaseAnnouncement>
        </discovery_config>
      </builtin>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
      </userTransports>
      <useBuiltinTransports>true</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
