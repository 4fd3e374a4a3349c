<?xml version="1.0" encoding="UTF-8"?>
<!--
  fastdds_large_frames.xml, with every socket on 127.0.0.1: no other machine can reach the process.
  The node and the player load it when you ask for localhost. For the camera's driver and others:

    export FASTRTPS_DEFAULT_PROFILES_FILE=/path/to/fastdds_loopback.xml
    export FASTDDS_DEFAULT_PROFILES_FILE=$FASTRTPS_DEFAULT_PROFILES_FILE
    export ROS_AUTOMATIC_DISCOVERY_RANGE=SYSTEM_DEFAULT

  LOCALHOST would add a transport of its own, which listens on every interface.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>mde_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>67108864</segment_size>
      <port_queue_capacity>4096</port_queue_capacity>
      <healthy_check_timeout_ms>5000</healthy_check_timeout_ms>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>mde_loopback</transport_id>
      <type>UDPv4</type>
      <!-- How many processes it looks for, as under LOCALHOST. -->
      <maxInitialPeersRange>32</maxInitialPeersRange>
      <interfaceWhiteList>
        <address>127.0.0.1</address>
      </interfaceWhiteList>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="mde_loopback" is_default_profile="true">
    <rtps>
      <builtin>
        <discovery_config>
          <leaseDuration>
            <sec>2</sec>
            <nanosec>0</nanosec>
          </leaseDuration>
          <leaseAnnouncement>
            <sec>0</sec>
            <nanosec>500000000</nanosec>
          </leaseAnnouncement>
        </discovery_config>
        <!-- Naming a unicast locator keeps the multicast one from being made. -->
        <metatrafficUnicastLocatorList>
          <locator>
            <udpv4>
              <address>127.0.0.1</address>
            </udpv4>
          </locator>
        </metatrafficUnicastLocatorList>
        <initialPeersList>
          <locator>
            <udpv4>
              <address>127.0.0.1</address>
            </udpv4>
          </locator>
        </initialPeersList>
      </builtin>
      <userTransports>
        <transport_id>mde_shared_memory</transport_id>
        <transport_id>mde_loopback</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
